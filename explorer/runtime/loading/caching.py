"""Caches of decoded pixels, in memory or on disk. They come before every random step."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf


class PlaneFile(NamedTuple):
    """The file of one image or mask, and how to decode it."""

    index: tf.Tensor  # the sample's index, int64
    read: Callable[[], tf.Tensor]  # returns the file's bytes
    decode: Callable[[tf.Tensor], tf.Tensor]  # turns those bytes into HxWxC pixels
    # What else decides the pixels: `method` is the same for all samples, and `numbers` vary.
    method: str
    numbers: Sequence[tf.Tensor]


def make_or_load(
    is_missing: tf.Tensor, make: Callable[[], tf.Tensor], load: Callable[[tf.Tensor], tf.Tensor]
) -> tf.Tensor:
    """Runs `make` if the pixels are missing, and `load` otherwise.

    `load` gets the tensor that `make` traced, to learn its dtype.
    """
    made: list[tf.Tensor] = []

    def make_and_note() -> tf.Tensor:
        made.append(make())
        return made[0]

    pixels = tf.cond(is_missing, make_and_note, lambda: load(made[0]))
    return tf.ensure_shape(pixels, [None, None, made[0].shape[2]])


class MemoryCache:
    """Keeps pixels in a hash table.

    Each tensor is wrapped in an optional, which a look-up shares. A string would be copied.
    """

    def __init__(self) -> None:
        self.table = tf.raw_ops.AnonymousMutableHashTable(
            key_dtype=tf.int64, value_dtype=tf.variant
        )

    def fetch(self, file: PlaneFile) -> tf.Tensor:
        at = {"table_handle": self.table, "keys": file.index}

        def decode_and_keep() -> tf.Tensor:
            pixels = file.decode(file.read())
            entry = tf.raw_ops.OptionalFromValue(components=[pixels])
            with tf.control_dependencies([tf.raw_ops.LookupTableInsertV2(**at, values=entry)]):
                return tf.identity(pixels)

        def load(like: tf.Tensor) -> tf.Tensor:
            spec = {"output_types": [like.dtype], "output_shapes": [[None] * 3]}
            return tf.raw_ops.OptionalGetValue(optional=entry, **spec)[0]

        entry = tf.raw_ops.LookupTableFindV2(**at, default_value=tf.raw_ops.OptionalNone())
        return make_or_load(~tf.raw_ops.OptionalHasValue(optional=entry), decode_and_keep, load)


def fingerprint(content: tf.Tensor) -> tf.Tensor:
    """A hash of a string, as 20 digits."""
    number = tf.bitcast(tf.fingerprint(content[None])[0], tf.int64)
    return tf.strings.as_string(number, width=20, fill="0")


def match_file(path: tf.Tensor) -> tf.Tensor:
    """Returns [path] if there is such a file, and an empty list otherwise."""
    return tf.io.matching_files(tf.strings.regex_replace(path, r"([*?\[])", r"[\1]"))


def try_to_write(path: tf.Tensor, content: tf.Tensor) -> tf.Tensor:
    """Writes a file, and returns whether that worked.

    It goes through a dataset, since nothing else can catch an error within a graph.
    """

    def write(path: tf.Tensor, content: tf.Tensor) -> tf.Tensor:
        with tf.control_dependencies([tf.io.write_file(path, content)]):
            return tf.identity(path)

    written = tf.data.Dataset.from_tensors((path, content)).map(write).ignore_errors()
    return written.reduce(False, lambda *_: True)


class CacheFolder:
    """Writes the files of a disk cache.

    After a failure, such as a full disk, it says so and stops.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self.failed = tf.lookup.experimental.MutableHashTable(tf.string, tf.bool, False)
        self.lock = tf.CriticalSection()
        self.message = f"The cache in {path} is full or cannot be written. Going on without it."
        try:
            for number in range(100):
                tf.io.gfile.makedirs(f"{path}/decoded/{number:02}")
        except tf.errors.ResourceExhaustedError:
            warnings.warn(self.message, stacklevel=2)
            self.failed.insert(tf.constant(""), True)
        except tf.errors.OpError as error:
            raise ValueError(
                f"Cannot keep a cache in {path}: {error.message}. Choose another folder."
            ) from None

    def path_of(self, name: tf.Tensor) -> tf.Tensor:
        return tf.strings.join([self.path, "decoded", tf.strings.substr(name, 18, 2), name], "/")

    def write(self, name: tf.Tensor, make_content: Callable[[], tf.Tensor]) -> tf.Tensor:
        key = tf.constant("")

        def give_up() -> tf.Tensor:
            said = tf.cond(self.failed.lookup(key), tf.no_op, lambda: tf.print(self.message))
            with tf.control_dependencies([said]):
                noted = self.failed.insert(key, True)
            with tf.control_dependencies([noted]):
                return tf.constant(False)

        def attempt() -> tf.Tensor:
            is_written = try_to_write(self.path_of(name), make_content())
            return tf.cond(is_written, lambda: is_written, lambda: self.lock.execute(give_up))

        return tf.cond(self.failed.lookup(key), lambda: tf.constant(False), attempt)


class DiskCache:
    """Keeps each decoded plane in a file, named by a hash of the original, so that none is stale.

    Each dataset reads an original once, to compute that name. A cached file ends with its own
    fingerprint, so one that is half written or damaged is made again.
    """

    def __init__(self, folder: CacheFolder) -> None:
        self.folder = folder
        self.names = tf.lookup.experimental.MutableHashTable(tf.int64, tf.string, "")

    def learn_name(self, file: PlaneFile, content: tf.Tensor) -> tf.Tensor:
        numbers = tf.io.serialize_tensor(tf.concat(list(file.numbers), 0))
        name = tf.strings.join(
            list(map(fingerprint, [content, tf.strings.join([numbers, file.method])]))
        )
        with tf.control_dependencies([self.names.insert(file.index, name)]):
            return tf.identity(name)

    def fetch(self, file: PlaneFile) -> tf.Tensor:
        def decode_and_keep() -> tf.Tensor:
            content = file.read()
            pixels = file.decode(content)

            def with_fingerprint() -> tf.Tensor:
                body = tf.io.serialize_tensor(pixels)
                return tf.strings.join([body, fingerprint(body)])

            written = self.folder.write(self.learn_name(file, content), with_fingerprint)
            with tf.control_dependencies([written]):
                return tf.identity(pixels)

        known = self.names.lookup(file.index)
        name = tf.cond(
            tf.not_equal(known, ""), lambda: known, lambda: self.learn_name(file, file.read())
        )
        path = self.folder.path_of(name)
        kept = tf.cond(tf.size(match_file(path)) > 0, lambda: tf.io.read_file(path), lambda: "")
        length = tf.maximum(tf.strings.length(kept) - 20, 0)
        body = tf.strings.substr(kept, 0, length)
        is_broken = tf.not_equal(tf.strings.substr(kept, length, 20), fingerprint(body))
        return make_or_load(is_broken, decode_and_keep, lambda t: tf.io.parse_tensor(body, t.dtype))


def open_cache(place: str) -> Callable[[PlaneFile], tf.Tensor]:
    """Returns a function that gives a file's pixels, from a cache for each method of decoding."""
    folder = None if place == "memory" else CacheFolder(place)
    caches: dict[str, MemoryCache | DiskCache] = {}

    def fetch(file: PlaneFile) -> tf.Tensor:
        if file.method not in caches:
            with tf.init_scope():
                caches[file.method] = MemoryCache() if folder is None else DiskCache(folder)
        return caches[file.method].fetch(file)

    return fetch
