"""Optical flow, whose vectors turn and stretch with the picture."""

import struct

import numpy as np
import pytest
from PIL import Image

import explorer as ex
from explorer.drawing.planes import further_planes
from explorer.exporting.writing import import_export
from tests.core.support import photo


def steady(dx, dy, height=20, width=30):
    return ex.Sample(photo(height, width), flow=np.full((height, width, 2), (dx, dy)))


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([ex.Flip(1)], (-3, 1)),
        ([ex.Flip(0, 1)], (3, -1)),
        ([ex.Resize(40, 60)], (6, 2)),
        ([ex.Resize(10, 60), ex.Gamma(0.5, 2), ex.Flip(1), ex.Normalize()], (-6, 0.5)),
        ([ex.Shrink(15), ex.Crop(8, 8)], (1.5, 0.5)),
        ([ex.Rotate90((1, 1))], (1, -3)),
        ([ex.Affine(rotation=(90, 90), scale=(2, 2))], (2, -6)),
    ],
)
def test_vectors_follow_the_linear_part(steps, expected):
    flow = ex.Pipeline(steps, "mixed_float16").apply(steady(3, 1)).flow
    assert flow.dtype == np.float32
    np.testing.assert_allclose(flow[len(flow) // 2, flow.shape[1] // 2], expected, atol=1e-5)


@pytest.mark.parametrize(
    "step",
    [ex.Affine((-40, 40), (0.8, 1.3), (-15, 15)), ex.Perspective(0.15), ex.Elastic.example()],
    ids=repr,
)
def test_a_vector_still_leads_from_a_point_to_where_it_went(step):
    start, end = (30.5, 28.5), (36.5, 24.5)
    flow = np.zeros((64, 64, 2))
    flow[26:31, 28:33] = np.subtract(end, start)
    sample = ex.Sample(photo(64, 64), flow=flow, keypoints=[[start, end]], flip_pairs=[])
    for epoch in range(3):
        result = ex.Pipeline([step]).apply(sample, epoch=epoch)
        start_now, end_now = result.keypoints[0, :, :2]
        found = result.flow[int(start_now[1]), int(start_now[0])]
        np.testing.assert_allclose(found, end_now - start_now, atol=0.25)


def test_each_picture_of_a_mosaic_has_its_own_scale():
    data = ex.load([steady(4, 2, side, side) for side in (16, 32)])
    mosaic = ex.Pipeline([ex.Mosaic(64, 64, (0.5, 0.5), (0.5, 0.5))])
    flow = mosaic.apply(data[0], data=data).flow
    assert (flow[16, 16].tolist(), flow[48, 48].tolist()) == ([8, 4], [4, 2])


@pytest.fixture
def folder(tmp_path):
    for name in ("frames", "motion"):
        (tmp_path / "data" / name).mkdir(parents=True)
    for number in range(2):
        Image.fromarray(photo(6, 8, number)).save(tmp_path / f"data/frames/{number}.png")
    rows = [[(x, 10 * y) for x in range(8)] for y in range(6)]
    values = struct.pack("<96f", *(number for row in rows for pair in row for number in pair))
    (tmp_path / "data/motion/0.flo").write_bytes(struct.pack("<fii", 202021.25, 8, 6) + values)
    np.save(tmp_path / "data/motion/1.npy", np.array(rows, np.int16) + 1)
    return tmp_path / "data"


def test_files_reach_both_exports_shards_and_caches(folder, tmp_path):
    data = ex.load(folder, flow="motion/*")
    stored = np.stack(np.meshgrid(np.arange(8), 10 * np.arange(6)), -1)
    assert "flow" in repr(data) and not data.problems
    np.testing.assert_array_equal([sample.flow for sample in data], [stored, stored + 1])
    mirrored = np.array([stored, stored + 1])[:, :, ::-1] * [-1, 1]
    pipeline, shards = ex.Pipeline([ex.Flip(1)]), ex.pack(data, tmp_path / "shards")
    package, file = (import_export(ex.export(pipeline, tmp_path / n, data)) for n in ("a", "b.py"))
    cached = package.make_dataset(cache=tmp_path / "cache")
    own = (
        package.make_dataset(cache="memory")
        .unbatch()
        .map(lambda x: {"image": x["image"], "flow": x["flow"] * [-1, 1], "index": x["index"]})
    )
    for (batch,) in (cached, cached, file.make_dataset(shards, cache="memory")):
        np.testing.assert_array_equal(batch["flow"], mirrored[batch["index"]])
    (batch,) = file.make_dataset(own)
    np.testing.assert_array_equal(batch["flow"], mirrored[batch["index"]][:, :, ::-1])
    np.save(folder / "motion/1.npy", stored)
    with pytest.raises(ValueError, match=r"motion/1\.npy has changed"):
        package.make_dataset()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"<html>", "starts with PIEH"),
        (struct.pack("<fii", 202021.25, 10**9, 10**9), "does not fit"),
        (struct.pack("<fii", 202021.25, 4, 3) + bytes(96), "is 4x3 but"),
    ],
)
def test_a_bad_file_costs_only_its_sample(content, message, folder):
    (folder / "motion/0.flo").write_bytes(content)
    data = ex.load(folder, flow="motion")
    assert len(data) == 1 and message in str(data.problems[0])


def test_the_picture_is_the_colour_wheel():
    flow = np.array([[(2, 0), (-2, 0), (0, 0), (1, 0), (1e10, 1e10)]])
    [plane] = further_planes(ex.Sample(photo(1, 5), flow=flow))
    red, cyan, white, pale, black = plane.display[0].tolist()
    assert (red, cyan, white, black) == ([255, 0, 0], [0, 255, 255], [255] * 3, [0] * 3)
    assert (plane.name, pale) == ("flow", [255, 128, 128])
    with pytest.raises(ex.ExplorerError, match="Give height x width x 2"):
        ex.Sample(photo(1, 5), flow=np.zeros((1, 5, 3)))
