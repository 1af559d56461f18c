"""Ultralytics' hyperparameters as pipelines, and presets at other sizes and lengths of run."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import explorer as ex
from explorer.presets import NAMES
from explorer.steps.base import walk

pytestmark = pytest.mark.filterwarnings("error::explorer.base.errors.ExplorerWarning")

ARGS = """\
task: detect
mode: train
model: yolo11n.pt
data: "C:\\data\\cows.yaml"
epochs: 30
time: null
batch: 8
imgsz: 300
device: '0'
seed: 7
single_cls: false
rect: false
close_mosaic: 5
fraction: 1.0
multi_scale: false
classes: null
lr0: 1.0e-02
hsv_h: 0.0
hsv_s: 0.5
degrees: 10.0
shear: 2.0
flipud: 0.25
mosaic: 0.5
mixup: 0.1
copy_paste_mode: flip
auto_augment: randaugment
erasing: 0.4
save_dir: runs/detect/train
"""


def test_the_defaults_are_the_presets():
    assert ex.from_ultralytics({}) == ex.preset("yolov8")
    assert ex.from_ultralytics(SimpleNamespace(task="obb")) == ex.preset("yolov8_obb")
    smaller = {"imgsz": 320, "epochs": 30, "close_mosaic": 3}
    assert ex.from_ultralytics(smaller) == ex.preset("yolov8", size=320, epochs=30)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_file_of_a_run_opens_through_load(tmp_path, encoding):
    (file := tmp_path / "args.yaml").write_text(ARGS, encoding, newline="\r\n")
    pipeline = ex.Pipeline.load(file)
    assert pipeline == ex.from_ultralytics(file)
    assert (pipeline.batch_size, pipeline.seed) == (8, 7)
    assert pipeline.steps == (
        ex.Resize(320, 320, "inside"),
        ex.Mosaic(640, 640, 0.5, (0.25, 0.75), alone="keep", probability=0.5, until_epoch=25),
        ex.Affine(10, (0.5, 1.5), 2, 0.1, shear_y=2, shear_last=True, height=320, width=320),
        ex.MixUp(32, probability=0.1, until_epoch=25),
        ex.HsvJitter(0, 0.5, 0.4),
        ex.Flip(0.5, 0.25),
        ex.Pad(320, 320, when="eval"),
        ex.Normalize(),
    )


def test_every_setting_together_gives_images_of_the_size():
    amounts = dict.fromkeys(("mixup", "cutmix", "copy_paste", "bgr"), 1)
    with pytest.warns(ex.ExplorerWarning) as caught:
        pipeline = ex.from_ultralytics(
            {**amounts, "task": "segment", "imgsz": 32, "perspective": 0.001, "single_cls": True}
        )
    noted = [line.split()[1] for line in str(caught[0].message).splitlines()[1:]]
    assert noted == ["perspective", "copy_paste", "cutmix", "bgr", "single_cls=True"]
    image = np.full((20, 40, 3), 255, np.uint8)
    sample = ex.Sample(image, object_masks=np.ones((1, 20, 40), bool))
    out = pipeline.apply(sample, training=False, data=ex.load([sample]))
    assert out.boxes.tolist() == [[0, 8, 32, 24]]
    np.testing.assert_allclose(out.image[[0, 16], 0, 0], [114 / 255, 1], atol=1e-6)


def test_classification_has_its_own_recipe():
    crop = ex.RandomResizedCrop(224, 224, (0.5, 1), antialias=True, when="train")
    pipeline = ex.from_ultralytics({"task": "classify", "imgsz": 224, "mosaic": 1})
    assert pipeline.steps[:4] == (crop, ex.Flip(), ex.RandAugment(2, 9), ex.Erase(probability=0.4))
    plain = ex.from_ultralytics({"task": "classify", "auto_augment": None})
    assert plain.steps[2] == ex.ColorJitter(0.4, 0.4, 0.7, 0.015, order="random")


def test_a_later_releases_key_is_reported_in_a_file_that_it_wrote(tmp_path):
    (file := tmp_path / "args.yaml").write_text(ARGS + "sparkle: 0.5\n")
    with pytest.warns(ex.ExplorerWarning, match="sparkle=0.5 is ignored"):
        ex.from_ultralytics(file)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"mosiac": 0}, r"what mosiac does.*from_ultralytics\(source, skip_unknown=True\)"),
        ({"task": "classify", "auto_augment": "augmix"}, "auto_augment=augmix"),
        ({"augmentations": ["Blur(p=0.5)"]}, "what augmentations does"),
        ({"task": "depth"}, "task is 'depth'"),
        ({"fliplr": 50}, "fliplr is 50. Give a number from 0 to 1"),
        ({"degrees": "ten"}, "degrees is 'ten'"),
        ([1], "holds no hyperparameters"),
        ("absent.yaml", "absent.yaml: cannot be read"),
    ],
)
def test_bad_input_is_named(source, message):
    with pytest.raises(ex.ExplorerError, match=message):
        ex.from_ultralytics(source)


@pytest.mark.parametrize("name", sorted({*NAMES} - {"carvana"}))
def test_a_preset_takes_any_size(name):
    steps = [step.arguments() for step in walk(ex.preset(name, size=96).steps)]
    lengths = {step.get(key) for step in steps for key in ("width", "size")}
    assert 96 in lengths
    assert ex.preset(name, epochs=100) == ex.preset(name)


def test_all_lengths_of_a_preset_follow_its_size():
    assert ex.preset("imagenet", size=112).steps[2] == ex.Resize(128, 128, when="eval")
    assert ex.preset("detection", size=320).steps[0] == ex.Resize(240, 320, "pad", "top_left")
    local = ex.preset("dino", size=112).steps[0].steps[-1]
    assert (local.key, local.steps[0].height) == ("local_8", 48)
    for arguments in ({"size": 0}, {"epochs": 2.5}, {"size": (32, 32)}):
        with pytest.raises(ex.ExplorerError, match="Give a whole number"):
            ex.preset("yolov8", **arguments)
    with pytest.raises(ex.ExplorerError, match="takes no size"):
        ex.preset("carvana", size=64)


def test_oriented_boxes_have_their_long_side_first_as_in_ultralytics():
    angles = np.radians([0, 90, 30, -30, 100, -44, 134])
    cos, sin = np.cos(angles), np.sin(angles)
    axes = np.stack([np.stack([cos, sin], 1), np.stack([-sin, cos], 1)], 1)
    corners = 50 + np.array([[-30, -10], [30, -10], [30, 10], [-30, 10]]) @ axes
    corners = np.concatenate([corners, np.roll(corners, 1, 1), corners[:, ::-1]])
    data = ex.load([ex.Sample(np.zeros((100, 100, 3), np.uint8), corners=corners)])
    batch = next(iter(replace(ex.preset("yolov8_obb"), steps=[]).dataset(data)))
    expected = [[50, 50, 60, 20, angle] for angle in angles] * 3
    np.testing.assert_allclose(batch["corners"][0], expected, atol=1e-4)
