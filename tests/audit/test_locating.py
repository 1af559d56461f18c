"""The audit's ground truth, against images that Pillow has transformed."""

import numpy as np
import pytest
from PIL import Image, ImageFilter, ImageOps

from explorer.diagnostics.audit.locating import describe_geometry, locate, project
from explorer.diagnostics.audit.probes import TINTS, default_pitch, make_probe

PROBE = make_probe((240, 320), default_pitch((240, 320)))
COLOURS = [
    ImageOps.invert,
    ImageOps.solarize,
    ImageOps.equalize,
    lambda image: ImageOps.posterize(image, 1),
    lambda image: image.filter(ImageFilter.GaussianBlur(2)),
]


def test_each_box_is_the_extent_of_its_painted_object():
    for box, tint in zip(PROBE.boxes, TINTS, strict=True):
        rows, columns = np.nonzero((PROBE.image == tint).all(axis=2))
        painted = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        assert np.abs(box - painted).max() < 0.1


@pytest.mark.parametrize("seed", range(20))
def test_any_affine_map_is_recovered_under_any_colours(seed):
    random = np.random.default_rng(seed)
    angle = random.uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = turn * random.uniform(0.6, 1.3, 2) * random.choice([-1, 1], 2)
    offset = np.array([160, 120]) - linear @ [100, 100] + random.uniform(-30, 30, 2)
    coefficients = np.column_stack([linear, offset]).ravel().tolist()
    image = Image.fromarray(PROBE.image).transform(
        (200, 200), Image.Transform.AFFINE, coefficients, Image.Resampling.BILINEAR
    )
    (view,) = locate(PROBE, np.asarray(COLOURS[seed % len(COLOURS)](image)))
    points = random.uniform(20, 180, (20, 2))
    assert np.abs(project(view.matrix, points @ linear.T + offset) - points).max() < 0.2


def test_the_dots_of_another_probe_are_not_taken_for_this_one():
    for height in range(200, 206):
        other = make_probe((height, 300), PROBE.pitch)
        assert locate(PROBE, other.image) == []


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (ImageOps.mirror, "mirrored left to right"),
        (ImageOps.flip, "mirrored top to bottom"),
        (lambda image: image.rotate(12, Image.Resampling.BILINEAR), "rotated by 12° anticlockwise"),
        (lambda image: image.resize((160, 180)), "scaled by 0.50 in x and 0.75 in y"),
        (lambda image: image.rotate(0, translate=(30, 0)), "moved by +30 px in x and +0 px in y"),
        (
            lambda image: image.transform(
                image.size, Image.Transform.AFFINE, (1, 0.25, -30, 0, 1, 0)
            ),
            "sheared by 14° along x",
        ),
    ],
)
def test_a_transform_is_put_into_words(change, words):
    image = np.asarray(change(Image.fromarray(PROBE.image)))
    assert describe_geometry(locate(PROBE, image)[0], PROBE, image.shape[:2]) == words
