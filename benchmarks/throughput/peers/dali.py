"""NVIDIA DALI on the CPU, which brings its own threads."""

from __future__ import annotations

import random
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from nvidia.dali import Pipeline, fn, types
from nvidia.dali import math as dali_math

from benchmarks.throughput.peers import opencv
from benchmarks.throughput.peers.common import corners_of, draw_gamma, reader
from benchmarks.throughput.workloads import (
    MEAN,
    PINNED_HIFIC_SIZE,
    SSD_FILL,
    STD,
    TRAIN_IDS,
    Job,
    Sample,
    core_count,
)

resize = partial(fn.resize, antialias=False)
to_float = partial(fn.crop_mirror_normalize, output_layout="HWC")


def read(job: Job, item: Sample) -> Sample:
    """The bytes of the files, which the graph decodes; for the cache, their pixels."""
    planes = [key for key in ("image", "mask") if key in item]
    if job.cache:
        decoded = opencv.read(job, item)
        sample = {key: np.atleast_3d(decoded[key]) for key in planes}
    else:
        sample = {key: np.fromfile(item[key], np.uint8) for key in planes}
    if "boxes" in item:
        sample["boxes"] = corners_of(np.array(item["boxes"], np.float32))
    return sample | {
        key: np.array(item[key], np.int32) for key in ("label", "labels") if key in item
    }


def sources(job: Job) -> Sample:
    items, fetch, size = job.items(), reader(job, read), job.spec.batch_size
    keys = list(fetch(items[0]))

    def batches() -> Iterator[list[list[np.ndarray]]]:
        while True:
            order = items if job.pinned else random.sample(items, len(items))
            for start in range(0, len(order), size):
                rows = [fetch(item) for item in order[start : start + size]]
                yield [[row[key] for row in rows] for key in keys]

    layouts = ["HWC" if job.cache and key in ("image", "mask") else "" for key in keys]
    nodes = fn.external_source(batches(), len(keys), layout=layouts, no_copy=job.cache)
    return dict(zip(keys, nodes, strict=True))


def graph(job: Job, sample: Sample) -> Sample:
    def decoded(key: str = "image") -> Any:
        kind = types.RGB if key == "image" else types.GRAY
        return sample[key] if job.cache else fn.decoders.image(sample[key], output_type=kind)

    def uniform(low: float, high: float) -> Any:
        return fn.random.uniform(range=(low, high))

    def size_xy(image: Any) -> Any:
        return fn.cast(image.shape()[1::-1], dtype=types.FLOAT)

    def padded(boxes: Any, labels: Any) -> Sample:
        pad = partial(fn.pad, axes=[0], shape=[job.spec.max_boxes], fill_value=-1)
        return {"boxes": pad(boxes), "labels": pad(labels)}

    flip = fn.random.coin_flip(probability=1 if job.pinned else 0.5)
    centre = {"rounding": "truncate"}
    place = centre if job.pinned else {"crop_pos_x": uniform(0, 1), "crop_pos_y": uniform(0, 1)}

    def imagenet() -> Sample:
        area = {"random_area": (0.08, 1.0)}
        if job.pinned:
            image = resize(decoded(), size=(224, 224))
        elif job.cache:
            image = fn.random_resized_crop(decoded(), size=(224, 224), antialias=False, **area)
        else:
            image = resize(fn.decoders.image_random_crop(sample["image"], **area), size=(224, 224))
        mean, std = ([255 * value for value in values] for values in (MEAN, STD))
        image = fn.crop_mirror_normalize(image, mean=mean, std=std, mirror=flip)
        return {"image": image, "label": sample["label"]}

    def detection() -> Sample:
        source = decoded()
        image = resize(source, size=(480, 640), mode="not_larger")
        scale = size_xy(image) / size_xy(source) / np.float32([640, 480])
        boxes = fn.bb_flip(sample["boxes"] * fn.cat(scale, scale), ltrb=True, horizontal=flip)
        to_xywh = np.float32([[640, 0, 0, 0], [0, 480, 0, 0], [-640, 0, 640, 0], [0, -480, 0, 480]])
        boxes = fn.coord_transform(boxes, M=to_xywh.ravel().tolist())
        corner = {"crop_pos_x": 0, "crop_pos_y": 0, "out_of_bounds_policy": "pad"}
        image = to_float(image, crop=(480, 640), mirror=flip, dtype=types.FLOAT16, **corner)
        return {"image": image, **padded(boxes, sample["labels"])}

    def cityscapes() -> Sample:
        image, mask = (fn.crop(decoded(key), crop=(512, 512), **place) for key in ("image", "mask"))
        gamma = fn.external_source(lambda: np.float32(draw_gamma(job)), batch=False)
        image = 255 * dali_math.pow(to_float(image, mirror=flip, std=[255]), gamma)
        ids = {"keys": list(range(256)), "values": TRAIN_IDS, "dtype": types.INT32}
        return {
            "image": image,
            "mask": fn.lookup_table(fn.flip(mask, horizontal=flip), **ids)[:, :, 0],
        }

    def carvana() -> Sample:
        canvas = {"crop": (1280, 1920), "out_of_bounds_policy": "pad", **centre}
        mask = fn.crop(decoded("mask"), **canvas)
        mask = fn.lookup_table(mask, keys=[255], values=[1], dtype=types.INT32)
        return {"image": to_float(decoded(), std=[255], **canvas), "mask": fn.squeeze(mask, axes=2)}

    def hific() -> Sample:
        image = decoded()
        size = PINNED_HIFIC_SIZE if job.pinned else size_xy(image)[::-1] * uniform(0.75, 0.95)
        image = fn.resize_crop_mirror(image, size=size, crop=(256, 256), antialias=False, **place)
        return {"image": fn.cast(image, dtype=types.FLOAT)}

    def ssd() -> Sample:
        def sometimes(usual: float, spread: float) -> Any:
            return usual + fn.random.coin_flip() * uniform(-spread, spread)

        image = fn.color_twist(
            decoded(),
            brightness=sometimes(1, 0.125),
            contrast=sometimes(1, 0.5),
            saturation=sometimes(1, 0.5),
            hue=sometimes(0, 18),
        )
        # Zooming out only moves the window, which is padded where it leaves the image.
        zoom = 1 + fn.random.coin_flip() * uniform(0, 3)
        offset = (zoom - 1) * fn.random.uniform(range=(0, 1), shape=[2])
        boxes = sample["boxes"] / fn.cat(size_xy(image), size_xy(image)) + fn.cat(offset, offset)
        anchor, shape, boxes, labels = fn.random_bbox_crop(
            boxes / zoom,
            sample["labels"],
            aspect_ratio=(0.5, 2),
            scaling=(0.3, 1),
            thresholds=(0, 0.1, 0.3, 0.5, 0.7, 0.9),
            all_boxes_above_threshold=False,
            num_attempts=40,
            bbox_layout="xyXY",
        )
        outside = {"out_of_bounds_policy": "pad", "fill_values": SSD_FILL}
        image = fn.slice(image, anchor * zoom - offset, shape * zoom, **outside)
        image = to_float(resize(image, size=(300, 300)), mean=SSD_FILL, mirror=flip)
        boxes = 300 * fn.bb_flip(boxes, ltrb=True, horizontal=flip)
        return {"image": image, **padded(boxes, labels)}

    works = (imagenet, detection, cityscapes, carvana, hific, ssd)
    return {work.__name__: work for work in works}[job.workload]()


def batches(job: Job) -> Iterator[Sample]:
    with Pipeline(job.spec.batch_size, core_count(), device_id=None) as pipeline:
        outputs = graph(job, sources(job))
        pipeline.set_outputs(*outputs.values())
    while True:
        yield {
            key: np.asarray(tensors.as_tensor())
            for key, tensors in zip(outputs, pipeline.run(), strict=True)
        }
