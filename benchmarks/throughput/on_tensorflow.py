"""The contenders that run in tf.data: our module, plain code, Keras layers, and decoding alone."""

from __future__ import annotations

import math
import runpy
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from benchmarks.throughput.workloads import (
    MAX_BOXES,
    MEAN,
    PINNED_GAMMA,
    PINNED_HIFIC_SIZE,
    STD,
    TRAIN_IDS,
    Job,
)

Sample = dict[str, Any]


def ours(job: Job) -> tf.data.Dataset:
    stem = "ours" + "_reduced" * job.reduced + "_pinned" * job.pinned
    module = runpy.run_path(str(job.folder / f"{stem}.py"))
    return module["make_dataset"](repeats=job.repeats, cache=job.cache)


def decoded(item: Sample, job: Job) -> Sample:
    content = tf.io.read_file(item["image"])
    if job.workload == "cityscapes":
        image = tf.io.decode_png(content, channels=3)
    else:
        ratio = 2 if job.reduced else 1
        image = tf.io.decode_jpeg(content, 3, ratio, dct_method="INTEGER_ACCURATE")
    sample = {**item, "image": image}
    if job.workload == "cityscapes":
        sample["mask"] = tf.io.decode_png(tf.io.read_file(item["mask"]), channels=1)
    elif job.workload == "carvana":
        sample["mask"] = tf.io.decode_gif(tf.io.read_file(item["mask"]))[0, :, :, :1]
    elif job.reduced:
        sample["boxes"] = item["boxes"] / 2
    return sample


def batches(job: Job, work: Callable[[Sample], Sample]) -> tf.data.Dataset:
    items = job.items()
    for item in items:
        if "boxes" in item:
            spare = MAX_BOXES - len(item["boxes"])
            item["boxes"] += [[-1.0] * 4] * spare
            item["labels"] += [-1] * spare
    dataset = tf.data.Dataset.from_tensor_slices({key: [i[key] for i in items] for key in items[0]})
    dataset = (dataset if job.pinned else dataset.shuffle(len(items))).repeat(job.repeats)
    dataset = dataset.map(lambda item: work(decoded(item, job)), tf.data.AUTOTUNE)
    return dataset.batch(job.batch_size).prefetch(tf.data.AUTOTUNE)


def decoding(job: Job) -> tf.data.Dataset:
    def one_pixel(sample: Sample) -> Sample:
        return {key: sample[key][0, 0] for key in ("image", "mask") if key in sample}

    return batches(job, one_pixel)


def plain(job: Job) -> tf.data.Dataset:
    def flips() -> tf.Tensor:
        return tf.random.uniform([]) < (1.0 if job.pinned else 0.5)

    def crop(pixels: tf.Tensor, side: int) -> tf.Tensor:
        if job.pinned:
            return tf.image.resize_with_crop_or_pad(pixels, side, side)
        return tf.image.random_crop(pixels, [side, side, pixels.shape[-1]])

    def imagenet(sample: Sample) -> Sample:
        image = sample["image"]
        if not job.pinned:
            begin, size, _ = tf.image.sample_distorted_bounding_box(
                tf.shape(image),
                tf.zeros([0, 0, 4]),
                min_object_covered=0,
                aspect_ratio_range=(3 / 4, 4 / 3),
                area_range=(0.08, 1.0),
                max_attempts=10,
                use_image_if_no_bounding_boxes=True,
            )
            image = tf.slice(image, begin, size)
        image = tf.ensure_shape(tf.image.resize(image, [224, 224]), [224, 224, 3])
        image = tf.cond(flips(), lambda: tf.image.flip_left_right(image), lambda: image)
        return {**sample, "image": tf.transpose((image / 255 - MEAN) / STD, [2, 0, 1])}

    def detection(sample: Sample) -> Sample:
        size = tf.cast(tf.shape(sample["image"])[:2], tf.float32)
        scale = tf.reduce_min([480, 640] / size)
        image = tf.image.resize(sample["image"], tf.cast(tf.round(size * scale), tf.int32))
        image, boxes = tf.image.pad_to_bounding_box(image, 0, 0, 480, 640), sample["boxes"] * scale
        x, y, width, height = tf.unstack(boxes, axis=1)
        mirrored = tf.stack([640 - x - width, y, width, height], 1)
        image, boxes = tf.cond(
            flips(), lambda: (tf.image.flip_left_right(image), mirrored), lambda: (image, boxes)
        )
        boxes = tf.where(sample["labels"][:, None] < 0, -1.0, boxes)
        return {**sample, "image": tf.cast(image, tf.float16), "boxes": boxes}

    def cityscapes(sample: Sample) -> Sample:
        both = crop(tf.concat([sample["image"], sample["mask"]], 2), 512)
        both = tf.cond(flips(), lambda: tf.image.flip_left_right(both), lambda: both)
        z = tf.random.uniform([], -0.1, 0.1) / math.sqrt(2)
        gamma = PINNED_GAMMA if job.pinned else tf.math.log(0.5 + z) / tf.math.log(0.5 - z)
        image = 255 * (tf.cast(both[..., :3], tf.float32) / 255) ** gamma
        return {"image": image, "mask": tf.gather(TRAIN_IDS, tf.cast(both[..., 3], tf.int32))}

    def carvana(sample: Sample) -> Sample:
        image = tf.image.pad_to_bounding_box(sample["image"], 0, 1, 1280, 1920)
        mask = tf.image.pad_to_bounding_box(sample["mask"], 0, 1, 1280, 1920)[..., 0]
        return {"image": tf.cast(image, tf.float32) / 255, "mask": tf.cast(mask > 127, tf.int32)}

    def hific(sample: Sample) -> Sample:
        size = tf.cast(tf.shape(sample["image"])[:2], tf.float32)
        scale = tf.maximum(tf.random.uniform([], 0.75, 0.95), 256 / tf.reduce_min(size))
        size = PINNED_HIFIC_SIZE if job.pinned else tf.cast(tf.math.ceil(size * scale), tf.int32)
        return {"image": crop(tf.image.resize(sample["image"], size), 256)}

    works = {work.__name__: work for work in (imagenet, detection, cityscapes, carvana, hific)}
    return batches(job, works[job.workload])


def keras_layers(job: Job) -> tf.data.Dataset:
    """Keras has no layer for an area crop, a random scale or gamma, so it runs two workloads."""
    from keras import layers

    resize = layers.Resizing(480, 640, pad_to_aspect_ratio=True, bounding_box_format="xywh")
    flip = layers.RandomFlip("horizontal", bounding_box_format="xywh")
    pad, rescale = layers.ZeroPadding2D((0, 1)), layers.Rescaling(1 / 255)

    def detection(sample: Sample) -> Sample:
        boxes = {"boxes": sample["boxes"][None], "labels": sample["labels"][None]}
        image = tf.ensure_shape(sample["image"], [960, 1280, 3])
        out = resize({"images": image[None], "bounding_boxes": boxes})
        if job.pinned:
            # RandomFlip has no probability, so its one draw is given to it.
            always = {"flips": tf.ones([1, 1, 1, 1], tf.bool), "input_shape": (1, 480, 640, 3)}
            flip.get_random_transformation = lambda *_, **__: always
        out = flip(out)
        image, boxes = tf.cast(out["images"][0], tf.float16), out["bounding_boxes"]["boxes"][0]
        return {**sample, "image": image, "boxes": boxes}

    def carvana(sample: Sample) -> Sample:
        image, mask = (pad(sample[key][None])[0] for key in ("image", "mask"))
        return {"image": rescale(image), "mask": tf.cast(mask[..., 0] > 127, tf.int32)}

    return batches(job, detection if job.workload == "detection" else carvana)
