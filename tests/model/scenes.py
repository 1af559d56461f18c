"""Painted data, and models of plain arithmetic whose right answers are known."""

import contextlib
import io

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy import ndimage

import explorer as ex


def split(samples, **options):
    return ex.load(samples, **options).with_splits(val=0.5)


def sides(count=48):
    """8x8 images with a bright left half, of class 0, or a bright right half, of class 1."""
    random, samples = np.random.default_rng(0), []
    for at in range(count):
        image = random.integers(20, 60, (8, 8, 3), np.uint8)
        image[:, 4 * (at % 2) : 4 * (at % 2) + 4] += 150
        samples.append(ex.Sample(image, label=at % 2, name=f"{at}.png"))
    return samples


def side_scores(images):
    left, right = np.split(images.astype(np.float32), 2, axis=2)
    return np.stack([left.mean((1, 2, 3)), right.mean((1, 2, 3))], 1)


def patches(count=12, height=40, width=56):
    """Black images with a red and a green rectangle: classes 0 and 1, and mask ids 1 and 2."""
    random, samples = np.random.default_rng(1), []
    for at in range(count):
        image, mask = np.zeros((height, width, 3), np.uint8), np.zeros((height, width), np.int32)
        boxes = []
        for label in (0, 1):
            x, y = random.integers(2, 30), random.integers(2, 7) + 18 * label
            boxes.append([x, y, x + random.integers(14, 22), y + random.integers(9, 13)])
            window = slice(y, boxes[-1][3]), slice(x, boxes[-1][2])
            image[(*window, label)], mask[window] = 200, label + 1
        samples.append(ex.Sample(image, boxes=boxes, labels=[0, 1], mask=mask, name=f"{at}.png"))
    return samples


def segment(images):
    """Logits for background, red and green."""
    images = images.astype(np.float32)
    return np.concatenate([np.full_like(images[..., :1], 100), images[..., :2]], -1)


def detect(images):
    """One box around all red pixels and one around all green ones, as xyxy."""
    boxes, labels = np.zeros((len(images), 2, 4), np.float32), np.full((len(images), 2), -1)
    for row, image in enumerate(images):
        for label in (0, 1):
            for down, across in ndimage.find_objects((image[..., label] > 100).astype(int)):
                boxes[row, label] = across.start, down.start, across.stop, down.stop
                labels[row, label] = label
    return boxes, np.full(labels.shape, 0.9, np.float32), labels


def coco_ap50(objects, detections):
    """pycocotools' AP at 0.5. Each image has (boxes, labels, crowd) and (boxes, scores, labels)."""

    def entry(image, box, label, **more):
        x, y, right, bottom = map(float, box)
        place = {"bbox": [x, y, right - x, bottom - y], "area": (right - x) * (bottom - y)}
        return {"image_id": image, "category_id": int(label), **place, **more}

    truths = [
        entry(image, box, label, iscrowd=int(crowd))
        for image, own in enumerate(objects)
        for box, label, crowd in zip(*own, strict=True)
    ]
    found = [
        entry(image, box, label, score=float(score))
        for image, own in enumerate(detections)
        for box, score, label in zip(*own, strict=True)
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = {
            "info": {},
            "images": [{"id": image} for image in range(len(objects))],
            "categories": [{"id": label} for label in range(4)],
            "annotations": [{**one, "id": number + 1} for number, one in enumerate(truths)],
        }
        truth.createIndex()
        evaluation = COCOeval(truth, truth.loadRes(found), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return evaluation.stats[1]
