"""Map functions as people write them, on unbatched dicts with xyxy boxes and an HxW mask."""

import numpy as np

from explorer.base.quiet import tf


def size_of(sample):
    shape = tf.cast(tf.shape(sample["image"]), tf.float32)
    return shape[0], shape[1]


def pixels(sample):
    return tf.cast(sample["image"], tf.float32)


def coin():
    return tf.random.uniform([]) < 0.5


def sometimes(step):
    return lambda sample: tf.cond(coin(), lambda: step(sample), lambda: sample)


def chain(*steps):
    def run(sample):
        for step in steps:
            sample = step(sample)
        return sample

    return run


def on(key, change):
    return lambda sample: {**sample, key: change(sample[key])}


def colour(change):
    return lambda sample: {**sample, "image": change(pixels(sample))}


def mirror(sample, edge=None):
    edge = size_of(sample)[1] if edge is None else edge
    x0, y0, x1, y1 = tf.unstack(sample["boxes"], axis=1)
    return {
        **sample,
        "image": sample["image"][:, ::-1],
        "mask": sample["mask"][:, ::-1],
        "boxes": tf.stack([edge - x1, y0, edge - x0, y1], axis=1),
    }


def transpose(sample):
    return {
        **sample,
        "image": tf.transpose(sample["image"], [1, 0, 2]),
        "mask": tf.transpose(sample["mask"]),
        "boxes": tf.gather(sample["boxes"], [1, 0, 3, 2], axis=1),
    }


def resize(sample, size=(200, 300), method="bilinear", mask_method="nearest", swapped=False):
    height, width = size_of(sample)
    scales = [tf.cast(size[1], tf.float32) / width, tf.cast(size[0], tf.float32) / height]
    return {
        **sample,
        "image": tf.image.resize(sample["image"], size, method),
        "mask": tf.image.resize(sample["mask"][..., None], size, mask_method)[..., 0],
        "boxes": sample["boxes"] * tf.stack((scales[::-1] if swapped else scales) * 2),
    }


def pad(sample, top=20, left=33, mask_fill=255):
    rim = [[top, top], [left, left]]
    return {
        **sample,
        "image": tf.pad(sample["image"], [*rim, [0, 0]], constant_values=114),
        "mask": tf.pad(sample["mask"], rim, constant_values=mask_fill),
        "boxes": sample["boxes"] + [left, top, left, top],
    }


def crop(sample, size=(110, 120), drop=("boxes", "labels"), swapped=False):
    shape = tf.shape(sample["image"])
    top = tf.random.uniform([], 0, shape[0] - size[0] + 1, tf.int32)
    left = tf.random.uniform([], 0, shape[1] - size[1] + 1, tf.int32)
    offset = tf.cast(tf.stack(([top, left] if swapped else [left, top]) * 2), tf.float32)
    limit = tf.cast(tf.stack([size[1], size[0]] * 2), tf.float32)
    boxes = tf.clip_by_value(sample["boxes"] - offset, 0, limit)
    visible = tf.reduce_all(boxes[:, 2:] > boxes[:, :2], axis=1)
    cropped = {
        "image": tf.slice(sample["image"], [top, left, 0], [size[0], size[1], 3]),
        "mask": tf.slice(sample["mask"], [top, left], [size[0], size[1]]),
        "boxes": boxes,
        "labels": sample["labels"],
    }
    return {key: value[visible] if key in drop else value for key, value in cropped.items()}


def resized_crop(sample):
    share = tf.sqrt(tf.random.uniform([], 0.08, 1))
    size = tf.cast(tf.stack(size_of(sample)) * share, tf.int32)
    return resize(crop(sample, (size[0], size[1])), (224, 224))


def rotate(sample, fill_mode="CONSTANT", box_sign=1.0):
    height, width = size_of(sample)
    angle = tf.random.uniform([], -0.6, 0.6)
    cos, sin = tf.cos(angle), tf.sin(angle)
    x, y = (width - 1) / 2, (height - 1) / 2
    matrix = [cos, sin, x - cos * x - sin * y, -sin, cos, y + sin * x - cos * y, 0.0, 0.0]

    def warp(images, interpolation):
        return tf.raw_ops.ImageProjectiveTransformV3(
            images=images[None],
            transforms=tf.stack(matrix)[None],
            output_shape=tf.shape(images)[:2],
            fill_value=0.0,
            interpolation=interpolation,
            fill_mode=fill_mode,
        )[0]

    xs = tf.gather(sample["boxes"], [0, 2, 2, 0], axis=1) - width / 2
    ys = tf.gather(sample["boxes"], [1, 1, 3, 3], axis=1) - height / 2
    sin = sin * box_sign
    points = tf.stack([cos * xs - sin * ys + width / 2, sin * xs + cos * ys + height / 2], axis=2)
    return {
        **sample,
        "image": warp(pixels(sample), "BILINEAR"),
        "mask": warp(sample["mask"][..., None], "NEAREST")[..., 0],
        "boxes": tf.concat([tf.reduce_min(points, 1), tf.reduce_max(points, 1)], axis=1),
    }


def blur(image, sigma=2.5):
    taps = np.exp(-0.5 * (np.arange(-7, 8) / sigma) ** 2).astype(np.float32)
    kernel = np.tile((taps / taps.sum())[:, None, None, None], [1, 1, 3, 1])
    for weights in (kernel, kernel.transpose(1, 0, 2, 3)):
        image = tf.nn.depthwise_conv2d(image[None], weights, [1, 1, 1, 1], "SAME")[0]
    return image


def jitter(image):
    image = tf.image.random_hue(image / 255, 0.5)
    image = tf.image.random_saturation(image, 0, 3)
    image = tf.image.random_contrast(tf.image.random_brightness(image, 0.4), 0.3, 2)
    return tf.clip_by_value(image, 0, 1) ** tf.random.uniform([], 0.4, 2.5)


def cutout(image):
    shape = tf.cast(tf.shape(image), tf.float32)
    middle = tf.random.uniform([2]) * shape[:2]
    rows, columns = (tf.abs(tf.range(shape[i]) - middle[i]) < shape[i] / 4 for i in (0, 1))
    return tf.where((rows[:, None] & columns)[..., None], 0.0, image)


def keeping(key, step):
    """`step`, but one part of the sample is forgotten."""
    return lambda sample: {**step(sample), key: sample[key]}


def through(dtype):
    return lambda values: tf.cast(tf.cast(values, dtype), values.dtype)


CORRECT = {
    "identity": lambda sample: sample,
    "nearest resize": lambda sample: resize(sample, (150, 111), "nearest"),
    "tiny resize": lambda sample: resize(sample, (32, 32), "area"),
    "resize, then round": chain(resize, on("boxes", tf.round)),
    "crop, then pad": chain(crop, pad),
    "resized crop": resized_crop,
    "down, then up": chain(lambda s: resize(s, (100, 100)), lambda s: resize(s, (333, 333))),
    "rotation": rotate,
    "rotation, mirrored padding": lambda sample: rotate(sample, "REFLECT"),
    "two rotations": chain(rotate, rotate),
    "colour jitter": chain(resize, colour(jitter)),
    "inversion": colour(lambda image: 255 - image),
    "solarising": chain(resize, colour(lambda image: tf.where(image < 128, image, 255 - image))),
    "one gray channel": colour(tf.image.rgb_to_grayscale),
    "blur": chain(resize, sometimes(mirror), colour(blur)),
    "noise": chain(resize, colour(lambda image: image + tf.random.normal(tf.shape(image), 0, 40))),
    "cutout": chain(resize, colour(cutout)),
    "bad JPEG": on("image", lambda image: tf.image.adjust_jpeg_quality(image, 10)),
    "normalised, channels first": colour(
        lambda image: tf.cast(tf.transpose((image - 120) / 58, [2, 0, 1]), tf.bfloat16)
    ),
    "rows reordered": chain(on("boxes", lambda b: b[::-1]), on("labels", lambda b: b[::-1])),
    "mask at a quarter": chain(
        lambda sample: resize(sample, (256, 256)), on("mask", lambda mask: mask[2::4, 2::4])
    ),
}

# The function, the kinds of finding, and words from the first finding that name the mistake.
WRONG = {
    "one-based boxes": (on("boxes", lambda boxes: boxes + 1), ["box_drift"], "is 1.0 px off"),
    "inclusive corners": (on("boxes", lambda b: b - [0, 0, 1, 1]), ["box_drift"], "is 1.0 px off"),
    "only boxes flipped": (
        keeping("image", keeping("mask", mirror)),
        ["box_drift"],
        "mirrored left to right",
    ),
    "corners swapped": (
        chain(mirror, on("boxes", lambda b: tf.gather(b, [2, 1, 0, 3], axis=1))),
        ["box_drift"],
        "wrong way round",
    ),
    "axes swapped": (keeping("boxes", transpose), ["box_drift"], "axes are swapped"),
    "scales swapped": (lambda s: resize(s, swapped=True), ["box_drift"], "scales of the x and y"),
    "boxes not resized": (keeping("boxes", resize), ["box_drift"], "resized but the boxes are not"),
    "int truncation": (
        chain(resize, on("boxes", through(tf.int32))),
        ["box_drift"],
        "truncated to integers",
    ),
    "rotated the other way": (lambda s: rotate(s, box_sign=-1.0), ["box_drift"], "was rotated by"),
    "labels reversed": (
        on("labels", lambda labels: tf.concat([labels[5::-1], labels[6:]], 0)),
        ["label_changed"],
        "3 became 2049",
    ),
    "labels in float16": (on("labels", through(tf.float16)), ["label_changed"], "2049 became 2048"),
    "first box lost": (
        chain(on("boxes", lambda b: b[1:]), on("labels", lambda b: b[1:])),
        ["box_lost"],
        "in full view",
    ),
    "padding labelled": (on("labels", lambda v: tf.maximum(v, 0)), ["padding_rows"], "label 0"),
    "crop offsets swapped": (
        lambda s: crop(s, swapped=True),
        ["box_drift"],
        "offsets of a crop or a padding are swapped",
    ),
    "mask not flipped": (
        sometimes(keeping("mask", mirror)),
        ["mask_misaligned"],
        "flipped but the mask is not",
    ),
    "mask not resized": (keeping("mask", resize), ["mask_misaligned"], "and the image 200x300"),
    "mask off by one": (
        on("mask", lambda m: tf.roll(m, 1, 1)),
        ["mask_misaligned"],
        "shifted by +1.",
    ),
    "mask in uint8": (on("mask", through(tf.uint8)), ["mask_changed"], "26001 became 145"),
    "mask emptied": (on("mask", lambda mask: mask // 30000), ["mask_changed"], "7 became 0"),
    "mask padded with the fill": (lambda s: pad(s, mask_fill=114), ["mask_invented"], "holds 114"),
    "crop larger than the image": (lambda s: crop(s, (256, 256)), ["crash"], "works on larger"),
    "seeded op": (
        colour(lambda image: image + tf.random.uniform([], 0, 30, seed=1)),
        ["same_draws"],
        "repeats them in order",
    ),
    "NumPy coin": (
        lambda sample: mirror(sample) if np.random.rand() < 0.5 else sample,
        ["same_draws"],
        "Python or NumPy",
    ),
}
