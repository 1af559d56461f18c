"""Steps that combine samples, on images whose every pixel tells where it came from."""

import numpy as np
import pytest
from PIL import Image

import explorer as ex
from tests.core.support import assert_matches_preview, bounds, exported, painted, photo


def flat(number):
    image = np.full((40, 60, 3), 50 * number + 10, np.uint8)
    mask = np.full((40, 60), number)
    return ex.Sample(image, mask=mask, label=number, boxes=[[0, 0, 60, 40]], labels=[number])


FLAT = ex.load([flat(number) for number in range(5)])


def test_a_mosaic_is_four_images_pasted_around_its_centre():
    images = [photo(30, 40, seed) for seed in range(2)]
    data = ex.load([ex.Sample(image) for image in images])
    pipeline = ex.Pipeline([ex.Mosaic(60, 80, scale=0.5, center=0.4)], fill=114)
    expected = Image.new("RGB", (80, 60), (114, 114, 114))
    for number, corner in zip((0, 1, 1, 1), [(-8, -6), (32, -6), (-8, 24), (32, 24)], strict=True):
        expected.paste(Image.fromarray(images[number]), corner)
    np.testing.assert_array_equal(pipeline.apply(data[0], data=data).image, expected)


def test_mosaic_boxes_masks_and_pixels_coincide():
    data = ex.load([painted(50 + 9 * n, 70, [8, 5 + n, 66, 47 + 8 * n], label=n) for n in range(6)])
    pipeline = ex.Pipeline([ex.Flip(), ex.Mosaic(96, 128), ex.Flip(vertical=0.5)])
    for epoch in range(8):
        out = pipeline.apply(data[0], epoch=epoch, data=data)
        expected = np.zeros((96, 128), np.int32)
        for box, label in zip(np.round(out.boxes).astype(int), out.labels, strict=True):
            expected[box[1] : box[3], box[0] : box[2]] = label + 1
        assert len(out.boxes) == 4
        assert (np.where(out.mask == 255, 0, out.mask) == expected).mean() > 0.99
        assert ((out.image[..., 0] > 127) == (expected > 0)).mean() > 0.99


def test_a_mosaic_that_does_not_happen_letterboxes():
    out = ex.Pipeline([ex.Mosaic(30, 30, probability=0)]).apply(FLAT[2], data=FLAT)
    assert out.boxes.tolist() == [[0, 5, 30, 25]]
    assert bounds(out.mask == 2).tolist() == [0, 5, 30, 25]
    assert out.soft_label.tolist() == [0, 0, 1, 0, 0]


def test_mix_up_blends_pixels_and_labels_alike():
    shares, partners = [], set()
    for epoch in range(60):
        out = ex.Pipeline([ex.MixUp(1.0)]).apply(FLAT[1], epoch=epoch, data=FLAT)
        np.testing.assert_allclose(out.image, out.soft_label @ (50 * np.arange(5) + 10), atol=0.501)
        assert out.label == 1 and (out.mask == 1).all()
        assert sorted(out.labels) == np.nonzero(out.soft_label)[0].tolist()
        shares.append(out.soft_label[1])
        partners.add(out.labels[1])
    # The larger of u and 1 - u is uniform from 0.5 to 1.
    assert min(shares) >= 0.5 and np.mean(shares) == pytest.approx(0.75, abs=0.05)
    assert partners == {0, 2, 3, 4}


def test_cut_mix_labels_by_the_area_that_it_pasted():
    for epoch in range(15):
        out = ex.Pipeline([ex.CutMix()]).apply(FLAT[1], epoch=epoch, data=FLAT)
        np.testing.assert_array_equal(out.image[..., 0], 50 * out.mask + 10)
        areas = np.bincount(out.mask.ravel(), minlength=5) / out.mask.size
        np.testing.assert_allclose(out.soft_label, areas, atol=1e-6)
        for box, label in zip(out.boxes, out.labels, strict=True):
            assert box.tolist() == bounds(out.mask == label).tolist()


@pytest.mark.parametrize("with_masks", [False, True])
def test_copy_paste_labels_what_it_pasted_and_nothing_else(with_masks):
    """The partner has a painted box, and a box with an empty mask or an object that is a point."""
    image = np.zeros((16, 16, 3), np.uint8)
    masks = np.zeros((2, 16, 16), bool)
    masks[0, 2:6, 2:6] = True
    if with_masks:
        more = {"boxes": [[2, 2, 6, 6], [9, 9, 14, 14]], "object_masks": masks}
    else:
        more = {"keypoints": [[[2, 2, 2], [6, 6, 2]], [[12, 12, 2], [0, 0, 0]]]}
    own = {name: np.asarray(rows)[:1] for name, rows in more.items()}
    data = ex.load(
        [ex.Sample(image, labels=[0], **own), ex.Sample(image + 9, labels=[1, 2], **more)]
    )
    assert data[1].labels.tolist() == [1, 2]
    result = ex.Pipeline([ex.CopyPaste(1)]).apply(data[0], data=data)
    np.testing.assert_array_equal(result.image[..., 0], 9 * masks[0])
    assert result.labels.tolist() == [1]


def test_an_object_within_a_pasted_box_brings_its_label():
    image, boxes = np.zeros((16, 16, 3), np.uint8), [[2, 2, 12, 12], [4, 4, 8, 8]]
    data = ex.load([ex.Sample(image), ex.Sample(image + 9, boxes=boxes, labels=[0, 1])])
    results = (ex.Pipeline([ex.CopyPaste()]).apply(data[0], epoch=n, data=data) for n in range(16))
    found = {(int((r.image[..., 0] > 0).sum()), *r.labels.tolist()) for r in results}
    assert found == {(0,), (16, 1), (100, 0, 1)}


def test_evaluation_gives_a_one_hot_soft_label():
    out = ex.Pipeline([ex.CutMix()]).apply(FLAT[3], training=False, data=FLAT)
    assert out.soft_label.tolist() == [0, 0, 0, 1, 0]


def test_partners_stay_in_their_split_and_shards_see_the_previews_mix(tmp_path):
    for split, level in (("train", 0), ("val", 200)):
        for number in range(3):
            (tmp_path / split / f"c{number}").mkdir(parents=True)
            image = Image.new("RGB", (8, 8), (level + 10 * number,) * 3)
            image.save(tmp_path / split / f"c{number}" / "a.png")
    data, pipeline = ex.load(tmp_path), ex.Pipeline([ex.MixUp(4)])
    batches = list(pipeline.dataset(data, split="all", epochs=3, num_shards=2, shard_index=1))
    assert len(batches) == 3
    for batch in batches:
        for row, index in enumerate(batch["index"].numpy()):
            assert (batch["image"][row].numpy() >= 200).mean() == (index >= 3)
            expected = pipeline.apply(data[index], epoch=int(batch["epoch"][row]), data=data)
            assert_matches_preview(batch, row, expected)


def test_mixing_says_what_it_needs(tmp_path):
    pipeline = ex.Pipeline([ex.MixUp()])
    with pytest.raises(ex.ExplorerError, match=r"MixUp.*Pass data="):
        pipeline.apply(FLAT[0])
    with pytest.raises(ValueError, match="Pass your dataset to make_dataset"):
        exported(pipeline, None, tmp_path).augment(
            {"image": FLAT[0].image}, seed=0, epoch=0, index=0
        )


def _with_masks(*boxes):
    masks = np.zeros((len(boxes), 64, 64), bool)
    for mask, (left, top, right, bottom) in zip(masks, boxes, strict=True):
        mask[top:bottom, left:right] = True
    return ex.Sample(np.zeros((64, 64, 3), np.uint8), object_masks=masks)


def test_copy_paste_drops_what_it_cuts_down_to_a_remnant():
    # These are left with 300 and 310 pixels. The small ones lose two columns, or nothing.
    own = _with_masks((0, 0, 50, 10), (0, 10, 50, 20), (24, 24, 34, 30), (0, 40, 5, 45))
    other = _with_masks((30, 0, 64, 10), (31, 10, 64, 20), (32, 20, 64, 30))
    data = ex.load([own, other])
    out = ex.Pipeline([ex.CopyPaste(1, min_pixels=300)]).apply(data[0], data=data)
    assert out.boxes[:-3].tolist() == [[0, 10, 31, 20], [24, 24, 32, 30], [0, 40, 5, 45]]


@pytest.mark.slow
def test_copy_paste_without_a_share_draws_every_number_of_objects_as_often():
    data = ex.load(
        [_with_masks(*[(10 * n, y, 10 * n + 5, y + 5) for n in range(4)]) for y in (0, 9)]
    )
    batches = ex.Pipeline([ex.CopyPaste(None)]).dataset(data, batch_size=1, repeats=150)
    counts = np.bincount([len(batch["boxes"][0]) - 4 for batch in batches])
    assert len(counts) == 5 and counts.min() > 40 and counts.max() < 80


def test_mask_rcnn_asks_for_object_masks(tmp_path):
    data = ex.load([ex.Sample(np.zeros((8, 8, 3), np.uint8), boxes=[[1, 1, 5, 5]])] * 2)
    pipeline = ex.preset("mask_rcnn", size=32)
    for use in (
        lambda: pipeline.apply(data[0], data=data),
        lambda: pipeline.dataset(data),
        lambda: ex.export(pipeline, tmp_path / "out", data),
    ):
        with pytest.raises(ex.ExplorerError, match=r"ex.load\(\.\.\., object_masks=True\)"):
            use()
