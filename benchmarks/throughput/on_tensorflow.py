"""The contenders that run in tf.data: our module, and plain code."""

from __future__ import annotations

import math
import runpy
from collections.abc import Callable

import tensorflow as tf

from benchmarks.throughput.workloads import (
    EPOCHS,
    MAX_BOXES,
    MEAN,
    PINNED_GAMMA,
    PINNED_HIFIC_SIZE,
    STD,
    TRAIN_IDS,
    Job,
    Sample,
)


def ours(job: Job, epochs: int | None = EPOCHS) -> tf.data.Dataset:
    return runpy.run_path(str(job.module))["make_dataset"](epochs=epochs, cache=job.cache)


def decoded(item: Sample, job: Job) -> Sample:
    content = tf.io.read_file(item["image"])
    if job.workload == "cityscapes":
        image = tf.io.decode_png(content, channels=3)
    else:
        image = tf.io.decode_jpeg(content, 3, dct_method="INTEGER_ACCURATE")
    sample = {**item, "image": image}
    if "mask" in item:
        sample["mask"] = tf.io.decode_png(tf.io.read_file(item["mask"]), channels=1)
    return sample


def batches(job: Job, work: Callable[[Sample], Sample]) -> tf.data.Dataset:
    items = job.items()
    for item in items:
        if "boxes" in item:
            spare = MAX_BOXES - len(item["boxes"])
            item["boxes"] += [[-1.0] * 4] * spare
            item["labels"] += [-1] * spare
    dataset = tf.data.Dataset.from_tensor_slices({key: [i[key] for i in items] for key in items[0]})
    dataset = (dataset if job.pinned else dataset.shuffle(len(items))).repeat()
    dataset = dataset.map(lambda item: work(decoded(item, job)), tf.data.AUTOTUNE)
    return dataset.batch(job.spec.batch_size).prefetch(tf.data.AUTOTUNE)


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
        fitted = tf.round(size * scale)
        image = tf.image.resize(sample["image"], tf.cast(fitted, tf.int32))
        image = tf.image.pad_to_bounding_box(image, 0, 0, 480, 640)
        boxes = sample["boxes"] * tf.tile((fitted / size)[::-1], [2])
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
        image = tf.image.resize_with_crop_or_pad(sample["image"], 1280, 1920)
        mask = tf.image.resize_with_crop_or_pad(sample["mask"], 1280, 1920)[..., 0]
        return {"image": tf.cast(image, tf.float32) / 255, "mask": tf.cast(mask > 127, tf.int32)}

    def hific(sample: Sample) -> Sample:
        size = tf.cast(tf.shape(sample["image"])[:2], tf.float32)
        scale = tf.maximum(tf.random.uniform([], 0.75, 0.95), 256 / tf.reduce_min(size))
        size = PINNED_HIFIC_SIZE if job.pinned else tf.cast(tf.math.ceil(size * scale), tf.int32)
        return {"image": crop(tf.image.resize(sample["image"], size), 256)}

    works = {work.__name__: work for work in (imagenet, detection, cityscapes, carvana, hific)}
    return batches(job, works[job.workload])
