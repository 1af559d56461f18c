"""Augmentation in the idioms of public TensorFlow code: each right, and with one planted fault.

A builder takes `fault`. Every function is passed to the audit as its author would map it.
"""

from functools import cache, partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from explorer.base.quiet import tf

LAYERS = tf.keras.layers
PAIRS = [(1, 2), (3, 4)]


class Case(NamedTuple):
    build: Any
    kind: str  # of the planted fault
    words: str  # that its finding must hold
    arguments: dict[str, Any]
    on_large_images: tuple[str, ...]  # what the same fault also does there

    def audited(self, fault):
        """The positional and keyword arguments of `ex.audit`."""
        named = {k: v() if k == "like" else v for k, v in self.arguments.items()}
        return self.build(fault), named


ZOO: dict[str, Case] = {}


def case(kind, words, on_large_images=(), **arguments):
    def add(build):
        ZOO[build.__name__] = Case(build, kind, words, arguments, on_large_images)
        return build

    return add


def coin():
    return tf.random.uniform([]) < 0.5


def dataset_of(make, sizes=((120, 170), (150, 110))):
    """Samples of several sizes, whose height, width and number of rows tf.data does not know."""

    def spec(value):
        shape = np.shape(value)
        unknown = 2 if shape[:2] == sizes[0] else 1
        return tf.TensorSpec([None] * len(shape[:unknown]) + [*shape[unknown:]], value.dtype)

    samples = [make(size, at + 2) for at, size in enumerate(sizes)]
    signature = tf.nest.map_structure(spec, samples[0])
    return tf.data.Dataset.from_generator(lambda: iter(samples), output_signature=signature)


def photo(size):
    return np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)


def stripes(size, ids):
    return np.resize(np.uint8(ids), (*size, 1))


def shares(count):
    return np.float32([[0.1, 0.2, 0.5, 0.9], [0.6, 0.1, 0.8, 0.4], [0.3, 0.3, 0.7, 0.6]])[:count]


@cache
def pets():
    return dataset_of(
        lambda size, _: {
            "image": photo(size),
            "segmentation_mask": stripes(size, [1, 2, 3]),
            "species": np.int64(1),
        }
    )


@cache
def voc():
    def sample(size, count):
        objects = {"bbox": shares(count), "label": np.arange(count) * 7}
        return {"image": photo(size), "objects": {**objects, "is_difficult": np.arange(count) > 1}}

    return dataset_of(sample)


@cache
def unit_pairs():
    return dataset_of(lambda size, _: (photo(size) / np.float32(255), stripes(size, [0, 1, 2])))


@cache
def padded_rows():
    def sample(size, count):
        return photo((128, 160)), np.hstack([shares(count), np.float32([[0], [5], [2]][:count])])

    return dataset_of(sample).padded_batch(2, ([128, 160, 3], [10, 5]))


@cache
def poses():
    def sample(size, count):
        points = np.resize(np.float32([[20, 30, 2], [50, 70, 1], [0, 0, 0]]), (count, 5, 3))
        return {"image": photo(size), "joints": points}

    return dataset_of(sample)


@cache
def faces():
    points = np.float32([[20, 30], [50, 70], [80, 40]])
    return dataset_of(lambda size, _: (photo(size), points)).map(
        lambda image, points: (image, tf.ensure_shape(points, (3, 2)))
    )


@case("mask_misaligned", "mirrored left to right", roles=("image", "mask"))
def pair_of_x_and_y(fault):
    flip = tf.image.flip_left_right
    if fault:
        return lambda x, y: (tf.image.random_flip_left_right(x), tf.image.random_flip_left_right(y))
    return lambda x, y: tf.cond(coin(), lambda: (flip(x), flip(y)), lambda: (x, y))


@case("mask_misaligned", "from their objects", like=unit_pairs)
def patch_and_labels(fault):
    def turn(patch, labels):
        turns = tf.random.uniform([], 0, 4, tf.int32)
        return tf.image.rot90(patch, turns), tf.image.rot90(labels, 4 - turns if fault else turns)

    return turn


@case("mask_misaligned", "mirrored left to right", roles=("image", "mask"))
def layer_with_twin_seeds(fault):
    class Augment(LAYERS.Layer):
        def __init__(self):
            super().__init__(dtype="float32")
            self.for_inputs = LAYERS.RandomFlip("horizontal", seed=42, dtype="float32")
            self.for_labels = LAYERS.RandomFlip(
                "horizontal", seed=7 if fault else 42, dtype="float32"
            )

        def call(self, inputs, labels):
            return self.for_inputs(inputs), self.for_labels(labels)

    return Augment()


@case("mask_blended", "edge", like=pets)
def tfds_segmentation(fault):
    def load(example):
        method = "bilinear" if fault else "nearest"
        mask = tf.image.resize(example["segmentation_mask"], (128, 128), method)
        return tf.image.resize(example["image"], (128, 128)) / 255, tf.cast(mask, tf.int32) - 1

    return load


@case("box_drift", "flipped but the boxes are not", layout="tfds")
def tfds_detection(fault):
    def flip(example):
        image, boxes = example["image"], example["objects"]["bbox"]
        if coin():
            image = tf.image.flip_left_right(image)
            if not fault:
                boxes = tf.stack([boxes[:, 0], 1 - boxes[:, 3], boxes[:, 2], 1 - boxes[:, 1]], 1)
        return image, boxes, example["objects"]["label"]

    return flip


@case("box_drift", "off by one", box_format="xyxy", roles=("image", "boxes+labels"))
def rows_of_five(fault):
    def flip(image, targets):
        edge = tf.cast(tf.shape(image)[1] - fault, tf.float32)
        x0, y0, x1, y1, classes = tf.unstack(targets, 5, axis=1)
        return image[:, ::-1], tf.stack([edge - x1, y0, edge - x0, y1, classes], axis=1)

    return flip


@case("label_changed", "labels for", like=voc)
def distorted_crop(fault):
    def crop(example):
        image, boxes = example["image"], example["objects"]["bbox"]
        begin, size, _ = tf.image.sample_distorted_bounding_box(
            tf.shape(image), boxes[None], area_range=(0.3, 0.6)
        )
        whole, start, part = (
            tf.cast(tf.tile(one[:2], [2]), tf.float32) for one in (tf.shape(image), begin, size)
        )
        boxes = tf.clip_by_value((boxes * whole - start) / part, 0, 1)
        seen = tf.reduce_all(boxes[:, 2:] > boxes[:, :2], axis=1)
        seen &= tf.logical_or(True, example["objects"]["is_difficult"])
        labels = example["objects"]["label"]
        return tf.slice(image, begin, size), boxes[seen], labels if fault else labels[seen]

    return crop


@case("box_kept", "no longer in the image")
def filter_in_a_loop(fault):
    def left_half(image, boxes, labels):
        edge = tf.shape(image)[1] // 2
        boxes = tf.minimum(boxes, tf.cast(tf.stack([edge, 9999] * 2), tf.float32))

        def drop_empty(step, boxes, labels):
            keep = boxes[:, 2] - boxes[:, 0] > (-1 if fault else 0)
            return step + 1, boxes[keep], labels[keep]

        _, boxes, labels = tf.while_loop(lambda step, *_: step < 1, drop_empty, (0, boxes, labels))
        return image[:, :edge], boxes, labels

    return left_half


@case("crash", "tf.shape", like=voc)
def width_from_the_shape(fault):
    def widen(example):
        image, boxes = example["image"], example["objects"]["bbox"]
        width = image.shape[1] if fault else tf.shape(image)[1]
        share = tf.cast(width / (width + 40), tf.float32)
        return tf.pad(image, [(0, 0), (0, 40), (0, 0)]), boxes * [1, share, 1, share]

    return widen


@case("mask_blended", "along the edges")
def scipy_in_a_py_function(fault):
    def turn(image, mask):
        rotate = partial(ndimage.rotate, angle=np.random.uniform(10, 30), reshape=False)
        return rotate(image.numpy(), order=1), rotate(mask.numpy(), order=3 if fault else 0)

    return lambda image, mask: tf.py_function(turn, [image, mask], [image.dtype, mask.dtype])


@case("nan", "not finite", pixels="unit")
def brightness_from_0_to_1(fault):
    def brighten(image, mask):
        image = tf.image.random_brightness(image, 0.2)
        image = tf.image.random_contrast(image, 1.4, 1.6)
        return (image if fault else tf.clip_by_value(image, 0, 1)) ** 0.8, mask

    return brighten


@case("mask_misaligned", "mirrored top to bottom", mask_ids={0: 0, 255: 1})
def binary_mask(fault):
    def prepare(image, mask):
        mask = tf.image.resize(mask[::-1] if fault else mask, (160, 160))
        return tf.image.resize(image, (160, 160)), tf.cast(mask / 255 > 0.5, tf.float32)

    return prepare


@case("mask_misaligned", "from their objects", like=unit_pairs)
def stacked_crop(fault):
    def crop(image, mask):
        if fault:
            return tf.image.random_crop(image, (96, 96, 3)), tf.image.random_crop(mask, (96, 96, 1))
        both = tf.image.random_crop(tf.concat([image, tf.cast(mask, tf.float32)], 2), (96, 96, 4))
        return both[..., :3], tf.one_hot(tf.cast(both[..., 3], tf.int32), 3)

    return crop


@case("same_draws", "constant seed")
def stateless_seed(fault):
    def flip(image, mask, seed):
        flip = partial(tf.image.stateless_random_flip_up_down, seed=(1, 2) if fault else seed)
        return flip(image), flip(mask)

    return flip


@case(
    "box_drift", "ignore the offset", box_format="xywh", roles={"img": "image", "bboxes": "boxes"}
)
def letterbox(fault):
    def fit(sample):
        size = tf.cast(tf.shape(sample["img"])[:2], tf.float32)
        fitted = tf.round(size * 200 / tf.reduce_max(size))
        top, left = tf.unstack((200 - tf.cast(fitted, tf.int32)) // 2)
        image = tf.image.resize(sample["img"], tf.cast(fitted, tf.int32))
        boxes = sample["bboxes"] * tf.tile((fitted / size)[::-1], [2])
        boxes += 0 if fault else tf.cast([left, top, 0, 0], tf.float32)
        return {"img": tf.image.pad_to_bounding_box(image, top, left, 200, 200), "bboxes": boxes}

    return fit


@case("padding_rows", "stands for no object", like=padded_rows, box_format="rel_xyxy")
def padded_batches(fault):
    def flip(images, rows):
        x0, y0, x1, y1, classes = tf.unstack(rows, axis=2)
        flipped = tf.stack([1 - x1, y0, 1 - x0, y1, classes], axis=2)
        if fault:  # every box gets a least size
            least = tf.constant([-0.01, 0, 0, 0.01, 0])
            flipped = tf.where((x1 > x0)[..., None], flipped, flipped + least)
        return images[:, :, ::-1], flipped

    return flip


@case("keypoints_not_swapped", "not exchanged in a mirror", like=poses, flip_pairs=PAIRS)
def pose_flip(fault):
    def flip(sample):
        x, y, seen = tf.unstack(sample["joints"], axis=2)
        joints = tf.stack([tf.cast(tf.shape(sample["image"])[1], x.dtype) - 1 - x, y, seen], 2)
        joints = joints if fault else tf.gather(joints, [0, 2, 1, 4, 3], axis=1)
        return {"image": tf.image.flip_left_right(sample["image"]), "joints": joints}

    return flip


@case("keypoint_drift", "px off", like=faces)
def landmarks_resized(fault):
    def resize(image, landmarks):
        size = tf.cast(tf.shape(image)[:2], tf.float32)
        return tf.image.resize(image, (224, 224)), landmarks / (224 if fault else size[::-1])

    return resize


@case("box_drift", "height and width are swapped", box_format="xyxy")
def plain_numpy(fault):
    def flip(image, boxes):
        if np.random.rand() < 0.7:
            image = np.fliplr(image)
            boxes[:, [0, 2]] = image.shape[0 if fault else 1] - boxes[:, [2, 0]]
        return image, boxes

    return flip


class Compose:
    """The calling convention of Albumentations: keywords, and extra columns that are kept."""

    def __init__(self, transforms, **formats):
        self.transforms = transforms
        self.processors = {
            key: SimpleNamespace(params=SimpleNamespace(format=name, label_fields=[f"{key}_ids"]))
            for key, name in formats.items()
        }

    def __call__(self, *arguments, **data):
        assert not arguments and all(len(data[f"{k}_ids"]) == len(data[k]) for k in self.processors)
        for transform in self.transforms:
            data = {**data, **transform(**data)}
        return data


@case("keypoints_not_swapped", "stage 2 of 2, mirror", flip_pairs=PAIRS)
def composed(fault):
    def trim(image, mask, bboxes, keypoints, **_):
        points = keypoints - [0, 5, 0]
        moved = {"bboxes": bboxes - [0, 5, 0, 0, 0], "keypoints": points[points[:, 1] > 20]}
        return {"image": image[5:], "mask": mask[5:], **moved}

    def mirror(image, mask, bboxes, keypoints, **_):
        bboxes[:, 0] = image.shape[1] - bboxes[:, 0] - bboxes[:, 2]
        keypoints[:, 0] = image.shape[1] - 1 - keypoints[:, 0]
        return {"image": image[:, ::-1], "mask": mask[:, ::-1]}

    return Compose([trim, mirror] if fault else [trim], bboxes="coco", keypoints="xy")


@case("box_drift", "stage 3 of 4, shrink", box_format="xyxy")
def list_of_stages(fault):
    def to_shares(image, boxes):
        return image, boxes / tf.cast(tf.tile(tf.shape(image)[1::-1], [2]), tf.float32)

    def flip(image, boxes):
        return image[::-1], tf.gather(boxes, [0, 3, 2, 1], axis=1) * [1, -1, 1, -1] + [0, 1, 0, 1]

    def shrink(image, boxes):
        return (tf.image.resize_with_pad if fault else resize)(image, 150, 150), boxes

    def resize(image, *size):
        return tf.image.resize(image, size)

    return [to_shares, flip, shrink, lambda image, boxes: (image, boxes * 150)]


@case("mask_invented", "stage 2 of 2, RandomTranslation", targets="mask")
def keras_sequential(fault):
    fill = {"fill_mode": "constant", "fill_value": 114 if fault else 0}
    shift = LAYERS.RandomTranslation(0.2, 0.2, interpolation="nearest", **fill)
    return tf.keras.Sequential([LAYERS.RandomFlip(), shift])


@case("label_changed", "2049 became 2048", ("box_drift",), targets="boxes")
def keras_flip(fault):
    dtype = "mixed_float16" if fault else "float32"
    return LAYERS.RandomFlip(bounding_box_format="xywh", dtype=dtype)
