"""Stacks of Keras layers as pipelines, beside the layers themselves: Keras 3, or 2 and keras-cv."""

import json
import warnings
import zipfile
from dataclasses import replace

import numpy as np
import pytest

import explorer as ex
from explorer.base.quiet import tf

L = tf.keras.layers
IS_KERAS_3 = hasattr(L, "Pipeline")
DRAWS = 256
pytestmark = pytest.mark.filterwarnings("ignore::explorer.base.errors.ExplorerWarning")


def painted(height=24, width=32):
    """Smooth and colourful, with an off-centre spot and some grain."""
    y, x = np.mgrid[:height, :width] / 32
    spot = np.exp(-((x - 0.65) ** 2 + (y - 0.25) ** 2) / 0.03)
    channels = np.stack([70 + 90 * x + 60 * spot, 60 + 90 * y + 90 * spot, 110 - 50 * x], -1)
    return (channels + np.random.default_rng(0).integers(0, 12, channels.shape)).astype(np.uint8)


IMAGE = painted()
FLOATS = ex.Sample(IMAGE.astype(np.float32))


def make(name, *arguments, **options):
    return lambda: getattr(L, name)(*arguments, **options)


def case(name, *arguments, within, newest=False, **options):
    marks = [pytest.mark.newest] if newest else []
    return pytest.param(make(name, *arguments, **options), within, marks=marks, id=name)


def new(name, *arguments, **options):
    return case(name, *arguments, newest=True, **options)


def with_notes(source, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", ex.ExplorerWarning)
        pipeline = ex.from_keras(source, **options)
    assert len(caught) <= 1
    return pipeline, "".join(str(warning.message) for warning in caught)


def by_keras(layer, count=1):
    images = tf.constant(np.repeat(IMAGE[None], count, 0), tf.float32)
    return np.asarray(layer(images, training=True))


def assert_same_pixels(layer, within):
    """In floats, as Keras works."""
    ours, theirs = ex.from_keras(layer).apply(FLOATS).image, by_keras(layer)[0]
    assert ours.shape == theirs.shape
    assert theirs.shape != IMAGE.shape or np.abs(theirs - IMAGE).max() > 2 * within
    # Keras' filters see black beyond the edge.
    np.testing.assert_allclose(ours[2:-2, 2:-2], theirs[2:-2, 2:-2], atol=within)


@pytest.mark.parametrize(
    ("make_layer", "within"),
    [
        case("Resizing", 16, 40, within=0.6),
        case("Resizing", 12, 12, crop_to_aspect_ratio=True, within=0.6),
        case("CenterCrop", 15, 21, within=0),
        case("Rescaling", 1 / 127.5, -1, within=1e-5),
        case("Normalization", mean=[120, 110, 100], variance=[400, 900, 100], within=1e-4),
        case("RandomRotation", (0.1, 0.1), within=1.1),
        case("RandomTranslation", (-0.25, -0.25), 0, "constant", fill_value=77, within=0.01),
        case("RandomTranslation", (0.25, 0.25), (-0.125, -0.125), "nearest", within=0.6),
        case("RandomZoom", (0.5, 0.5), (-0.25, -0.25), within=1.1),
        case("RandomBrightness", (0.3, 0.3), within=0.01),
        case("RandomHeight", (0.5, 0.5), within=0.6)
        if not IS_KERAS_3
        else new("AutoContrast", within=0.6),
        new("Resizing", 32, 32, pad_to_aspect_ratio=True, fill_value=114, within=0.6),
        new("Equalization", within=1),
        new("RandomColorDegeneration", (0.6, 0.6), within=0.1),
        new("RandomGaussianBlur", (1, 1), 5, (0.9, 0.9), within=0.1),
        new("RandomGrayscale", 1.0, within=0.1),
        new("RandomInvert", (1, 1), within=0),
        new("RandomPosterization", (3, 3), within=0),
        new("RandomSaturation", (0.3, 0.3), within=0.1),
        new("RandomSharpness", (0.9, 0.9), within=0.1),
    ],
)
def test_a_layer_without_any_choice_gives_the_same_pixels(make_layer, within):
    assert_same_pixels(make_layer(), within)


def measures(images):
    """For each image: its colour, contrast, grain, and the slopes that show where things went."""
    inner = images[:, 2:-2, 2:-2].astype(np.float64)
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in inner.shape[1:3]), indexing="ij")
    slopes = [(inner * axis[..., None]).mean((1, 2)) for axis in (x, y)]
    grain = np.abs(np.diff(inner, axis=2)).mean((1, 2))
    return np.hstack([inner.mean((1, 2)), inner.std((1, 2)), grain, *slopes])


def distance(ours, theirs):
    """The largest earth mover's distance of any measure, in deviations of the layer's."""
    ours, theirs = np.sort(measures(ours), 0), np.sort(measures(theirs), 0)
    return (np.abs(ours - theirs).mean(0) / (theirs.std(0) + 0.5)).max()


@pytest.fixture(scope="module")
def one_image():
    return ex.load([ex.Sample(IMAGE)])


def assert_same_draws(make_layer, within, data):
    tf.keras.utils.set_random_seed(0)
    layer = make_layer()
    batches = ex.from_keras(layer).dataset(data, batch_size=1, repeats=DRAWS)
    ours = np.concatenate([batch["image"] for batch in batches.as_numpy_iterator()])
    # These make one draw for a whole batch.
    shared = {"RandomCrop": 128, "RandomGaussianBlur": 64, "RandAugment": 64}
    calls = (shared if IS_KERAS_3 else {**shared, "RandomContrast": 128}).get(
        type(layer).__name__, 1
    )
    theirs = np.concatenate([by_keras(layer, DRAWS // calls) for _ in range(calls)])
    assert distance(ours, theirs) < within
    if theirs.shape[1:] == IMAGE.shape:
        assert distance(np.repeat(IMAGE[None], DRAWS, 0), theirs) > within  # doing nothing fails


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make_layer", "within"),
    [
        case("RandomFlip", within=0.25),
        case("RandomCrop", 16, 16, within=0.35),
        case("RandomRotation", 0.1, within=0.25),
        case("RandomTranslation", 0.1, (0, 0.3), within=0.25),
        case("RandomZoom", 0.2, within=0.35),
        case("RandomBrightness", 0.2, within=0.25),
        case("RandomContrast", 0.5, within=0.35),
        case("GaussianNoise", 0.9, within=0.1),
        new("RandomColorJitter", (0, 255), 0.1, 0.4, (0.4, 0.55), 0.1, within=0.25),
        new("RandomHue", (0.2, 0.4), within=0.25),
        new("RandomColorDegeneration", 0.5, within=0.25),
        new("RandomPosterization", 4, within=0.25),
        new("RandomInvert", 0.8, within=0.25),
        new("Solarization", 0.2, 0.8, within=0.25),
        new("RandomGaussianBlur", 1.0, 5, 1.0, within=0.35),
        # These are reported as approximate.
        new("RandomErasing", (1, 1), fill_value=20, within=0.6),
        new("RandomShear", 0.3, 0.1, within=0.9),
        new("RandomPerspective", (1, 1), 0.3, within=1.1),
        new("RandAugment", num_ops=1, factor=0.3, within=0.4),
    ],
)
@pytest.mark.exhaustive(ci_cases=4)
def test_a_random_layer_has_the_same_distribution(make_layer, within, one_image):
    assert_same_draws(make_layer, within, one_image)


@pytest.mark.newest
def test_an_elastic_transform_moves_pixels_as_far():
    ramp = np.broadcast_to(4 * np.arange(64, dtype=np.uint8)[:, None], (64, 64, 3))
    layer = L.RandomElasticTransform((1, 1), (0.8, 0.8), seed=0)
    pipeline = ex.from_keras([L.Resizing(64, 64), layer])
    ours = np.stack([pipeline.apply(ex.Sample(ramp), epoch=n).image for n in range(4)])
    theirs = np.asarray(layer(np.stack([ramp] * 4).astype(np.float32)))
    moves = [(images - ramp)[:, 8:-8, 8:-8].std() for images in (ours, theirs)]
    assert moves[1] > 4 and moves[0] == pytest.approx(moves[1], rel=0.2)


@pytest.mark.newest
def test_layers_that_mix_or_only_set_something():
    layers = [
        L.Resizing(8, 8, bounding_box_format="rel_yxyx", data_format="channels_first"),
        L.MixUp(0.4),
        L.CutMix(),
        L.ContrastLimitedAdaptiveHistogramEqualization(clip_limit=2, tile_grid_size=(2, 4)),
        L.MaxNumBoundingBoxes(30),
    ]
    pipeline, notes = with_notes(L.Pipeline(layers))
    steps = [ex.Resize(8, 8), ex.MixUp(0.4), ex.CutMix(0.5), ex.CLAHE(2, 2, 2, 4, when="always")]
    assert pipeline == ex.Pipeline(steps, box_format="rel_yxyx", channels_first=True, max_boxes=30)
    assert [line.split(":")[0] for line in notes.splitlines()[1:]] == [
        "- CutMix",
        "- ContrastLimitedAdaptiveHistogramEqualization",
    ]


@pytest.mark.keras_cv
def test_keras_cv_layers_give_the_same_pixels():
    import keras_cv

    cv, levels = keras_cv.layers, (0, 255)
    for layer, within in [
        (cv.RandomFlip("vertical", rate=1), 0),
        (cv.Resizing(32, 32, pad_to_aspect_ratio=True), 0.6),
        (cv.RandomApply(cv.RandomBrightness((0.2, 0.2)), rate=1), 0.01),
        (cv.RandomChoice([cv.Grayscale(3)]), 0.1),
        (cv.RandomContrast(levels, (0.5, -0.5)), 0.01),
        (cv.RandomSharpness((0.8, 0.8), levels), 0.1),
        (cv.RandomSaturation((0.3, 0.3)), 0.1),
        (cv.RandomColorDegeneration((0.6, 0.6)), 0.1),
        (cv.RandomGaussianBlur(5, (0.9, 0.9)), 0.1),
        (cv.Posterization(levels, 3), 0),
        (cv.Solarization(levels, (10, 10), (130, 130)), 0.01),
        (cv.AutoContrast(levels), 0.6),
        (cv.RandomZoom((0.5, 0.5)), 1.1),
    ]:
        assert_same_pixels(layer, within)
    others = [
        cv.JitteredResize((64, 64), (0.8, 1.25), bounding_box_format="xywh"),
        cv.RandomCropAndResize((32, 32), (0.5, 1), (0.75, 1.25)),
        cv.RandomHue(0.2, levels),
        cv.RandomJpegQuality((40, 90)),
        cv.ChannelShuffle(),
        cv.RandAugment(levels, 2, 0.3, 0.1, 1),
        cv.CutMix(),
        cv.Equalization(levels),
    ]
    pipeline, notes = with_notes(cv.Augmenter(others))
    assert "ignored" not in notes
    assert pipeline.steps == (
        ex.ScaleJitter(64, 64, 0.8, 1.25),
        ex.RandomResizedCrop(32, 32, (0.5, 1), (0.75, 1.25)),
        ex.HsvJitter(0.1, 0, 0),
        ex.JpegQuality(40, 90),
        ex.ChannelShuffle(),
        ex.RandAugment(2, 9, 3),
        ex.CutMix(overhang=True),
        ex.Equalize(when="always"),
    )


def tutorial():
    """The layers of TensorFlow's tutorial on data augmentation."""
    preparing = tf.keras.Sequential([L.Resizing(180, 180), L.Rescaling(1.0 / 255)])
    varying = tf.keras.Sequential([L.RandomFlip("horizontal"), L.RandomRotation(0.2)])
    return tf.keras.Sequential([tf.keras.Input((None, None, 3)), preparing, varying])


def test_every_form_of_a_stack_gives_one_pipeline(tmp_path):
    model = tutorial()
    steps = [ex.Resize(180, 180), ex.Flip(), ex.Affine(72, border="symmetric"), ex.Normalize()]
    for source in (model, model.layers, model.get_config(), model.to_json()):
        assert with_notes(source) == (ex.Pipeline(steps), "")
    (tmp_path / "model.json").write_text(model.to_json(), encoding="utf-16")
    model.save(str(tmp_path / "model.keras"))
    for name in ("model.json", "model.keras"):
        assert ex.Pipeline.load(tmp_path / name) == ex.Pipeline(steps)


def test_an_imported_stack_is_tuned_and_keeps_boxes_on_their_objects():
    pipeline = ex.from_keras(tutorial())
    resize, flip, affine, normalize = pipeline.steps
    tuned = replace(pipeline, steps=[resize, flip, replace(affine, rotation=10), normalize])
    image = np.zeros((90, 90, 3), np.uint8)
    image[30:50, 20:50] = 255
    out = tuned.apply(ex.Sample(image, boxes=[[20, 30, 50, 50]]))
    rows, columns = np.nonzero(out.image[..., 0] > 0.5)
    found = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    np.testing.assert_allclose(out.boxes[0], found, atol=1.5)


def test_values_keep_their_scale_through_the_stack():
    adapted = L.Normalization()
    adapted.adapt(IMAGE[None] / np.float32(255))
    layers = [
        L.Rescaling(1 / 255),
        L.RandomTranslation((0.25, 0.25), 0, "constant", fill_value=0.2),
        L.RandomBrightness((0.1, 0.1), (0, 1)),
        adapted,
    ]
    pipeline, notes = with_notes(layers)
    assert (pipeline.fill, notes) == (51, "")
    ours, theirs = pipeline.apply(FLOATS).image, by_keras(tf.keras.Sequential(layers))[0]
    np.testing.assert_allclose(ours[6:], theirs[6:], atol=1e-3)  # our padding is not brightened
    with pytest.raises(ex.ExplorerError, match=r"lacks what adapt\(\) found"):
        ex.from_keras(tf.keras.Sequential([adapted]).get_config())

    pipeline, notes = with_notes(L.RandomBrightness(0.1, (-1, 1)))
    assert pipeline.steps[-1] == ex.Normalize(0.5, 0.5) and "it takes -1 to 1" in notes
    notes = with_notes([L.Rescaling(1 / 255), L.RandomBrightness(0.1)])[1]
    assert "value_range is 0 to 255, but it gets 0 to 1" in notes


def test_what_is_unknown_is_named_and_never_run():
    class RandomFlip(L.RandomFlip):
        def get_config(self):
            raise AssertionError

    layers = [L.RandomFlip("horizontal"), RandomFlip(), L.Lambda(lambda x: 1 / 0), L.Conv2D(1, 1)]
    with pytest.raises(ex.ExplorerError, match=r"import.RandomFlip, Lambda, Conv2D do.*from_keras"):
        ex.from_keras(layers)
    pipeline, notes = with_notes(layers, skip_unknown=True)
    assert pipeline.steps == (ex.Flip(),) and notes.count("left out") == 3
    own = {"module": None, "class_name": "RandomFlip", "config": {}}
    with pytest.raises(ex.ExplorerError, match=r"what custom\.RandomFlip does"):
        ex.from_keras([own])


def saved(name, **config):
    return {"class_name": name, "config": config}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "is not a stack of Keras layers"),
        ("absent.keras", "absent.keras: Its config.json cannot be read"),
        ("{oops", "^The config is not valid JSON"),
        ([3], "3 is not a Keras layer"),
        (saved("Functional"), "Pass its augmentation layers as a list"),
        (saved("RandomFlip", mode="diagonal"), "RandomFlip: mode is 'diagonal'"),
        (saved("RandomRotation", factor="much"), "RandomRotation: factor is 'much'"),
        (saved("Rescaling", scale=0), "Rescaling: it needs one scale above 0"),
        (saved("Resizing", height=8, width=8, bounding_box_format="center_yxhw"), "format is"),
        (saved("RandomApply", layer=saved("Rescaling", scale=2)), "cannot be left to chance"),
        (saved("RandAugment", num_ops=10**9), "num_ops is"),
        ([saved("Identity")] * 2000, "over 1,000"),
    ],
)
def test_bad_input_is_named(source, message):
    with pytest.raises(ex.ExplorerError, match=message):
        ex.from_keras(source)


def test_an_archive_that_unpacks_to_too_much_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.keras", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("config.json", json.dumps(saved("Identity")) + " " * 10**7)
    with pytest.raises(ex.ExplorerError, match="is over 10,000,000 bytes"):
        ex.Pipeline.load(tmp_path / "a.keras")
