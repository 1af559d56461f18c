"""Samples with known contents, random pipelines, and ways to run an exported module."""

import importlib.util
import subprocess
import sys
import textwrap

import numpy as np
from PIL import Image

import explorer as ex
from explorer.engine.preview import preview
from explorer.exporting.writing import import_export
from explorer.steps import STEP_TYPES
from explorer.steps import settings as kinds
from explorer.steps.base import COMMON_FIELDS, Steps

ROUNDING = 0.502  # an 8-bit image is rounded to whole levels after each step
DTYPE_STEPS = {"float32": 0, "float16": 2**-10, "bfloat16": 2**-7}


def photo(height, width, seed=0):
    """Smooth colours with some grain, so that a shifted or wrong pixel shows."""
    rng = np.random.default_rng(seed)
    coarse = Image.fromarray(rng.integers(0, 256, (5, 6, 3), np.uint8))
    smooth = np.asarray(coarse.resize((width, height), Image.BICUBIC), np.int32)
    return np.clip(smooth + rng.integers(-12, 13, smooth.shape), 0, 255).astype(np.uint8)


def painted(height, width, box, label=0, **more):
    """A white rectangle on black, with its box, and label + 1 in the mask."""
    x0, y0, x1, y1 = box
    mask = np.zeros((height, width), np.int32)
    mask[y0:y1, x0:x1] = label + 1
    image = np.repeat((mask > 0)[..., None], 3, 2).astype(np.uint8) * 255
    return ex.Sample(image, boxes=[box], labels=[label], mask=mask, **more)


def bounds(is_object):
    rows, columns = np.nonzero(is_object)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])


def mixed_samples(count=5, seed=0):
    """Unequal sizes, with boxes, flags, masks and labels. The second has no box."""
    rng = np.random.default_rng(seed)
    samples = []
    for number in range(count):
        height, width = rng.integers(40, 120, 2)
        boxes = 0 if number == 1 else rng.integers(1, 5)
        corners = rng.uniform(0, 0.6, (boxes, 2)) * [width, height]
        sizes = rng.uniform(0.1, 0.4, (boxes, 2)) * [width, height]
        image = photo(height, width, seed + number)
        samples.append(
            ex.Sample(
                image,
                boxes=np.hstack([corners, corners + sizes]),
                labels=rng.integers(0, 3, boxes),
                flags={"crowd": rng.random(boxes) < 0.3},
                mask=image[..., 0] // 64,
                label=number % 3,
            )
        )
    return samples


def random_value(kind, rng):
    if kind.optional and rng.random() < 0.5:
        return None
    if isinstance(kind, Steps):
        allowed = [step for step in STEP_TYPES.values() if step.stage == "colour"]
        allowed = [step for step in allowed if not step.takes("partner")]
        return [random_step(allowed[rng.integers(len(allowed))], rng) for _ in range(2)]
    if isinstance(kind, kinds.Weights):
        return rng.uniform(0.1, 1, 2).tolist()
    if isinstance(kind, kinds.Table):
        return {old: int(rng.integers(0, 400)) for old in range(3)}
    if isinstance(kind, kinds.Toggle):
        return bool(rng.integers(2))
    if isinstance(kind, kinds.Choice) or (isinstance(kind, kinds.Position) and rng.random() < 0.6):
        return kind.choices[rng.integers(len(kind.choices))]
    low, high = kind.usual
    if kind.unit == "px" and kind.whole:
        low, high = (0, 6) if low == 0 else (24, 100)
    values = rng.integers(low, high + 1, 3) if kind.whole else rng.uniform(low, high, 3)
    if isinstance(kind, kinds.Span | kinds.Position):
        return sorted(values[:2].tolist())
    is_triple = isinstance(kind, kinds.PerChannel) and rng.random() < 0.5
    return values.tolist() if is_triple else values[0].item()


def random_step(step_type, rng):
    """Made from the step's fields alone, so a new step is tested without being named here."""
    while True:
        fields = kinds.settings_of(step_type).items()
        values = {name: random_value(k, rng) for name, k in fields if name not in COMMON_FIELDS}
        if "probability" in values and rng.random() < 0.6:
            values["probability"] = 1
        if "needs_masks" in values:  # the samples of these tests have only boxes
            values["needs_masks"] = False
        try:
            step = step_type(**values, when=str(rng.choice(["always", "always", "train"])))
            step.check_output(3)
            return step
        except ex.ExplorerError:
            continue


def dealt_pipelines(count, seed, step_types=None, copies=1):
    """Deals every type of step out over `count` lists of steps, in any order that is allowed."""
    rng = np.random.default_rng(seed)
    types = step_types or STEP_TYPES.values()
    # Tiles makes several samples of one, and has tests of its own.
    deck = [k for k in types if not (k.is_first or k.is_last or k is ex.Tiles)] * copies
    rng.shuffle(deck)
    hands = [[random_step(step_type, rng) for step_type in deck[n::count]] for n in range(count)]
    return [sorted(hand, key=lambda step: step.stage == "output") for hand in hands]


def import_module(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def exported(pipeline, data, folder):
    """The package that users get by default, imported."""
    return import_export(ex.export(pipeline, folder / "out" / "pipeline", data, overwrite=True))


def exported_file(pipeline, data, folder):
    """The same as a single file, out/pipeline.py."""
    return import_module(ex.export(pipeline, folder / "out" / "pipeline.py", data, overwrite=True))


def standalone(code):
    """The command for a Python process in which `import explorer` fails."""
    guard = "import sys; sys.modules['explorer'] = None\n"
    return [sys.executable, "-c", guard + textwrap.dedent(code)]


def run_standalone(code, folder):
    done = subprocess.run(standalone(code), cwd=folder, capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def column(dataset, key):
    """One entry of every sample, in the order of arrival."""
    return [value for batch in dataset for value in batch[key].numpy().tolist()]


def assert_matches_preview(batch, row, expected):
    """Within the tolerances that the docs promise."""
    image, wanted = np.asarray(batch["image"][row]), expected.image
    assert (image.dtype, image.shape) == (wanted.dtype, wanted.shape)
    values = wanted.astype(np.float64)
    tolerance = 1
    if wanted.dtype != np.uint8:
        one_step = np.abs(values) * DTYPE_STEPS[wanted.dtype.name]
        tolerance = np.maximum(1e-4 * max(np.ptp(values), np.abs(values).max()), one_step)
    assert (np.abs(image.astype(np.float64) - values) <= tolerance).all()
    if expected.mask is not None:
        np.testing.assert_array_equal(batch["mask"][row], expected.mask)
    # Data without objects gives batches without boxes.
    if "boxes" in batch or len(expected.boxes):
        labels = np.asarray(batch["labels"][row])
        assert labels[labels >= 0].tolist() == expected.labels.tolist()
        boxes = np.asarray(batch["boxes"][row])[labels >= 0]
        assert boxes.shape == expected.boxes.shape
        np.testing.assert_allclose(boxes, expected.boxes, atol=1e-3)
        for name in ("keypoints", "corners", "object_masks"):
            if (rows := getattr(expected, name)) is not None:
                found = np.asarray(batch[name][row])[labels >= 0]
                np.testing.assert_allclose(found, rows, atol=1e-3)
    for name, plane in expected.maps.items():
        np.testing.assert_array_equal(batch[name][row], plane)
    for name, plane in expected.paired.items():
        np.testing.assert_allclose(batch[name][row], plane, atol=0.03)
    for name, view in expected.views.items():
        assert_matches_preview(batch["views"][name], row, view)
    if expected.label is not None:
        np.testing.assert_array_equal(batch["label"][row], expected.label)
    if expected.soft_label is not None:
        np.testing.assert_allclose(batch["soft_label"][row], expected.soft_label, atol=1e-6)


def assert_exports_its_preview(pipeline, data, path, training=True, **options):
    """Compares the export's graph with the eager preview over two epochs. Returns its path."""
    path = ex.export(pipeline, path, data, overwrite=True)
    if not training:
        options.setdefault("split", "all")
    dataset = import_export(path).make_dataset(
        training=training, epochs=2, first_epoch=3, batch_size=1, **options
    )
    batches = list(dataset)
    assert sum(int(batch.get("tile", [0])[0]) == 0 for batch in batches) == 2 * len(data)
    for batch in batches:
        sample, epoch = data[int(batch["index"][0])], int(batch["epoch"][0])
        draw = {"epoch": epoch, "training": training, "tile": int(batch.get("tile", [0])[0])}
        stages = preview(pipeline, sample, **draw, data=data, traced=False)
        assert_matches_preview(batch, 0, stages[-1].sample)
    return path
