"""Pipelines from Albumentations. benchmarks/recipes runs them beside the library itself."""

import json
import re
import warnings

import numpy as np
import pytest
import yaml

import explorer as ex
from explorer.importing.albumentations.colour import COLOUR_STEPS
from explorer.importing.albumentations.geometry import GEOMETRY_STEPS
from explorer.steps.base import walk

pytestmark = pytest.mark.filterwarnings("error::explorer.base.errors.ExplorerWarning")


def saved(name, *inner, **arguments):
    nested = {"transforms": list(inner)} if inner else {}
    return {"__class_fullname__": name, **nested, **arguments}


def compose(*transforms, version="2.0.8", **arguments):
    return {"__version__": version, "transform": saved("Compose", *transforms, **arguments)}


def steps_of(*transforms, **options):
    return ex.from_albumentations(compose(*transforms, **options)).steps


def with_notes(source, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        pipeline = ex.from_albumentations(source, **options)
    assert len(caught) <= 1
    return pipeline, "".join(str(warning.message) for warning in caught)


FLIP, INVERT = saved("HorizontalFlip", p=0.3), saved("InvertImg", p=0.1)
NORMALIZE = saved("Normalize", mean=[0.5, 0.25, 0], std=0.5, max_pixel_value=255.0, p=1.0)


@pytest.mark.parametrize(
    ("forms", "step"),
    [
        (
            [
                saved("Rotate", limit=[-10, 20], border_mode=4, value=None, always_apply=False),
                saved("Rotate", angle_range=[-10, 20], border_mode=4, fill=0.0),
            ],
            ex.Affine((-10, 20), border="reflect", probability=0.5),
        ),
        (
            [
                saved("ShiftScaleRotate", shift_limit=0.1, scale_limit=0.2, rotate_limit=5),
                saved(
                    "ShiftScaleRotate",
                    shift_range_x=[-0.1, 0.1],
                    shift_range_y=[-0.1, 0.1],
                    scale_range=[-0.19999999999999996, 0.19999999999999996],
                    rotate_range=[-5, 5],
                ),
            ],
            ex.Affine(5, (0.8, 1.2), translation=0.1, scale_y=(0.8, 1.2), probability=0.5),
        ),
        (
            [
                saved("CoarseDropout", max_holes=4, min_holes=2, max_height=9, max_width=7),
                saved(
                    "CoarseDropout",
                    num_holes_range=[2, 4],
                    hole_height_range=[9, 9],
                    hole_width_range=[7, 7],
                    fill=[0.49, 0.48, 0.44],
                ),
            ],
            ex.Erase(holes=(2, 4), height=9, width=7, probability=0.5),
        ),
        (
            [
                saved("RandomResizedCrop", height=32, width=48, interpolation=2),
                saved("RandomResizedCrop", size=[32, 48], interpolation=2),
            ],
            ex.RandomResizedCrop(32, 48, interpolation="bicubic"),
        ),
        (
            [saved("Solarize", threshold=[51, 102]), saved("Solarize", threshold_range=[0.2, 0.4])],
            ex.Solarize(51, 102, probability=0.5),
        ),
        (
            [
                saved("ImageCompression", quality_lower=40, quality_upper=60, compression_type=0),
                saved("ImageCompression", quality_range=[40, 60], compression_type="jpeg"),
            ],
            ex.JpegQuality(40, 60, probability=0.5),
        ),
        (
            [saved("LongestMaxSize", max_size=[64]), saved("LongestMaxSize", max_size=64)],
            ex.Resize(64, 64, "inside"),
        ),
        (
            [saved("ToGray", p=0.2, always_apply=True), saved("ToGray", p=1)],
            ex.Grayscale(when="always"),
        ),
    ],
)
def test_each_versions_form_gives_the_same_step(forms, step):
    assert [steps_of(form) for form in forms] == [(step,)] * len(forms)


@pytest.mark.parametrize("name", [*COLOUR_STEPS, *GEOMETRY_STEPS])
def test_every_transform_imports_and_keeps_its_chance(name):
    sizes = {"height": 8, "width": 8, "min_max_height": [4, 6]}
    sizes |= {"x_min": 0, "y_min": 0, "x_max": 4, "y_max": 4}
    pipeline, _ = with_notes(compose(saved(name, p=0.25, **sizes)))
    assert ex.Pipeline.from_dict(json.loads(json.dumps(pipeline.to_dict()))) == pipeline
    if name not in ("NoOp", "Normalize", "ToFloat", "ToTensorV2"):
        (step,) = pipeline.steps
        chance = step.horizontal + step.vertical if type(step) is ex.Flip else step.probability
        assert (chance, step.when) == (0.25, "train")


def test_nesting_keeps_order_weights_and_chances():
    inner = saved("Sequential", FLIP, INVERT, p=0.6)
    choice = saved("OneOf", FLIP, inner, saved("NoOp", p=0.1), p=0.5)
    steps = steps_of(INVERT, choice, inner, saved("Compose", FLIP, p=1), saved("Blur", p=0))
    both = [ex.Flip(0.3), ex.Invert(0.1)]
    assert steps[1].probability == pytest.approx(0.45)
    assert steps == (
        ex.Invert(0.1),
        ex.OneOf([ex.Flip(1), ex.Sequence(both)], (0.3, 0.6), probability=steps[1].probability),
        ex.Sequence(both, probability=0.6),
        ex.Flip(0.3),
    )


def test_holes_drop_objects_where_the_library_does():
    with pytest.warns(ex.ExplorerWarning, match="Cutout: holes lie"):
        steps = ex.from_albumentations([*map(saved, ["CoarseDropout", "Erasing", "Cutout"])]).steps
    assert [step.keep_objects for step in steps] == [False, False, True]


@pytest.mark.parametrize("params", ["bbox_params", "keypoint_params"])
def test_a_format_of_targets_is_never_approximated(params):
    with pytest.raises(ex.ExplorerError, match=r"format is 'yx'. Give '"):
        ex.from_albumentations(compose(saved("HorizontalFlip"), **{params: {"format": "yx"}}))


def test_pixels_masks_and_boxes_are_those_of_the_saved_transforms():
    boxes = {
        "format": "coco",
        "min_width": 2,
        "min_height": 2,
        "min_visibility": 0.1,
        "label_fields": ["ids"],
    }
    source = compose(
        saved("Crop", x_min=1, y_min=2, x_max=7, y_max=6),
        saved("Transpose", p=1),
        saved("PadIfNeeded", min_height=8, min_width=4, border_mode=0, fill=51, fill_mask=9),
        NORMALIZE,
        saved("ToTensorV2", p=1),
        bbox_params=boxes,
    )
    pipeline = ex.from_albumentations(source)
    assert (pipeline.box_format, pipeline.min_visibility, pipeline.channels_first) == (
        "xywh",
        0.1,
        True,
    )
    image = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)
    targets = {"boxes": [[1, 2, 5, 4], [1, 2, 4, 3]], "labels": [0, 1], "mask": image[..., 0]}
    out = pipeline.apply(ex.Sample(image, **targets))
    turned = image[2:6, 1:7].transpose(1, 0, 2)
    padded = np.pad(turned, [(1, 1), (0, 0), (0, 0)], constant_values=51)
    np.testing.assert_allclose(out.image, (padded / 255 - [0.5, 0.25, 0]) / 0.5, atol=1e-5)
    assert (out.mask == np.pad(turned[..., 0], [(1, 1), (0, 0)], constant_values=9)).all()
    assert out.boxes.tolist() == [[0, 1, 2, 5]]


def test_one_warning_lists_all_that_is_approximate():
    pipeline, notes = with_notes(
        compose(
            NORMALIZE,
            saved("Rotate", border_mode=3, crop_border=True, fill=10),
            saved("Perspective", fill=20, from_a_later_version=2),
            FLIP,
        )
    )
    assert [type(s) for s in pipeline.steps] == [ex.Affine, ex.Perspective, ex.Flip, ex.Normalize]
    assert notes.splitlines()[1:] == [
        "- Rotate: border_mode 3 became 'fill'",
        "- Rotate: crop_border=True is ignored",
        "- Perspective: a pipeline has one fill, so 20 became 10",
        "- Perspective: from_a_later_version=2 is ignored",
        "- Normalize: moved to the end, after Affine, Perspective",
    ]


@pytest.mark.parametrize(
    ("version", "is_uneven", "shears_last", "p_is_a_weight"),
    [
        ("1.4.3", False, False, True),
        ("1.4.4", True, False, True),
        ("1.4.19", True, True, True),
        ("2.0.5", True, True, True),
        ("2.0.6", True, True, False),
        ("2.0.11", True, True, False),
        ("2.0.12", False, True, False),
    ],
)
def test_a_transform_means_what_it_meant_to_the_version_that_saved_it(
    version, is_uneven, shears_last, p_is_a_weight
):
    transforms = saved("ShiftScaleRotate"), saved("Affine", shear=5), saved("SomeOf", FLIP, INVERT)
    zoom, shear, choice = steps_of(*transforms, version=version)
    assert (zoom.scale_y, shear.shear_last) == ((0.9, 1.1) if is_uneven else None, shears_last)
    weighted = ex.OneOf([ex.Flip(1), ex.Invert()], (0.3, 0.1))
    assert choice == (weighted if p_is_a_weight else ex.OneOf([ex.Flip(0.3), ex.Invert(0.1)]))


def test_a_file_without_a_version_says_where_that_matters():
    assert "ShiftScaleRotate: no version" in with_notes(saved("ShiftScaleRotate"))[1]
    assert with_notes(FLIP)[1] == ""


def test_affine_scales_then_rotates_then_shears():
    fixed = {"rotate": 40, "scale": {"x": 1.2, "y": 0.7}, "shear": {"x": 20, "y": -10}, "p": 1}
    pipeline = ex.from_albumentations(compose(saved("Affine", **fixed)))
    points = np.array([[40.0, 45], [60, 38], [55, 62]])
    sample = ex.Sample(np.zeros((100, 100, 3), np.uint8), keypoints=points[:, None])
    cos, sin, (x, y) = np.cos(np.radians(40)), np.sin(np.radians(40)), np.tan(np.radians([-20, 10]))
    matrix = np.array([[1, x], [y, 1]]) @ [[cos, sin], [-sin, cos]] @ np.diag([1.2, 0.7])
    moved = pipeline.apply(sample).keypoints[:, 0, :2]
    np.testing.assert_allclose(moved, (points - 50) @ matrix.T + 50, atol=1e-3)


def test_random_scale_may_have_a_range_for_each_axis():
    scale = saved("RandomScale", scale_range={"x": [0.5, 0.5], "y": [-0.5, -0.5]}, p=1)
    sample = ex.Sample(np.zeros((20, 20, 3), np.uint8), boxes=[[2, 2, 10, 10]])
    out = ex.from_albumentations(compose(scale, version="2.5.1")).apply(sample)
    assert (out.image.shape, out.boxes.tolist()) == ((10, 30, 3), [[3, 1, 15, 5]])


def test_a_switch_that_is_off_is_reported_unless_that_is_its_default():
    transforms = [
        saved("Perspective", keep_size=False, fit_output=False),
        saved("Equalize", by_channels=False, from_a_later_version=False),
    ]
    boxes = {"coord_format": "coco", "bbox_type": "obb", "clip_after_transform": False}
    notes = with_notes(compose(*transforms, bbox_params=boxes))[1]
    ignored = ["clip_after_transform", "keep_size", "by_channels", "from_a_later_version"]
    assert re.findall(r"(\w+)=False is ignored", notes) == ignored
    assert "oriented boxes come as four corners" in notes


def test_unknown_transforms_are_named_or_skipped():
    source = compose(saved("RandomRain"), saved("OneOf", FLIP, saved("mine.Resize", p=0.9), p=1))
    with pytest.raises(ex.ExplorerError, match=r"RandomRain, mine.Resize do.*@ex.image_step"):
        ex.from_albumentations(source)
    pipeline, notes = with_notes(source, skip_unknown=True)
    assert pipeline.steps == (ex.OneOf([ex.Flip(1)], probability=0.25),)
    assert "RandomRain: left out" in notes and "mine.Resize: left out" in notes


@pytest.mark.parametrize(
    ("name", "write", "encoding"),
    [
        ("a.json", json.dumps, "utf-8-sig"),
        ("a.json", json.dumps, "utf-16"),
        ("a.yml", yaml.safe_dump, "utf-8"),
        ("a.yaml", lambda source: yaml.dump(source).replace("\n", "\r\n"), "utf-8"),
    ],
)
def test_files_read_like_the_dict_and_through_load(tmp_path, name, write, encoding):
    source = compose(FLIP, saved("Blur", blur_limit=(3, 5), p=1e-05), NORMALIZE, bbox_params=None)
    (file := tmp_path / name).write_bytes(write(source).encode(encoding))
    expected = ex.from_albumentations(source)
    assert ex.from_albumentations(file) == ex.Pipeline.load(str(file)) == expected
    assert len(expected.steps) == 3


def test_nothing_in_a_file_is_run(tmp_path):
    marker = tmp_path / "ran"
    text = yaml.safe_dump(compose(saved("Blur", blur_limit="here")))
    text = text.replace("here", f"!!python/object/apply:os.mkdir [{json.dumps(str(marker))}]")
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(ex.ExplorerError, match=r"a\.yaml: Blur: blur_limit is"):
        ex.from_albumentations(tmp_path / "a.yaml")
    assert not marker.exists()


def test_live_objects_describe_themselves_and_those_that_cannot_are_named():
    class Live:
        transforms = [len]  # noqa: RUF012 (ColorJitter has such a list, and holds no transforms)

        def __init__(self, name):
            self.name = name

        def to_dict_private(self):
            if self.name is None:
                raise NotImplementedError
            return saved(self.name)

    class Compose:
        def __init__(self, *transforms):
            self.transforms = transforms

        def __getitem__(self, place):
            return self.transforms[place]

        def to_dict_private(self):
            return saved("Compose", *(one.to_dict_private() for one in self.transforms))

    live = Compose(Live("VerticalFlip"), Live(None))
    pipeline, notes = with_notes(live, skip_unknown=True)
    assert pipeline.steps == (ex.Flip(0, 0.5),) and notes.endswith(
        ".Live: left out, as no step does that"
    )
    assert len(live.transforms) == 2


def nested(depth):
    return saved("OneOf", nested(depth - 1), FLIP) if depth else FLIP


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"steps": []}, "is not an Albumentations pipeline"),
        (None, "is not an Albumentations pipeline"),
        ("absent.json", "absent.json: cannot be read"),
        (compose(3), "3 is not a transform"),
        (compose(saved("OneOf", transforms=[])), "OneOf: it has nothing to choose from"),
        (compose(saved("OneOf", FLIP, NORMALIZE)), "Put it after the choice"),
        (compose(saved("Resize", height=-1, width=4)), "Resize: height is -1"),
        (compose(saved("Resize", width=4)), "Resize: height is None"),
        (compose(saved("Blur", p=2)), "Blur: p is 2"),
        (compose(saved("Rotate", limit=[float("nan"), 1])), "Rotate: limit is"),
        (compose(saved("CLAHE", tile_grid_size=8)), "CLAHE has an argument"),
        (compose(*[FLIP] * 2000), "over 1,000 transforms"),
        (compose(nested(30)), "deep"),
        (compose(nested(400)), "deep"),
    ],
)
def test_bad_input_is_named(source, message):
    with pytest.raises(ex.ExplorerError, match=message):
        ex.from_albumentations(source)


def test_public_pipelines_import(shared):
    files = sorted((shared / "albumentations").glob("*.json"))
    assert len(files) == 20
    for file in files:
        pipeline, notes = with_notes(file)
        transforms = file.read_text().count("__class_fullname__") - 1
        assert len([*walk(pipeline.steps)]) >= transforms
        assert not re.search("=.* is ignored", notes)
