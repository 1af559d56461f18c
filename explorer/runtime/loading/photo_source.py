"""A folder or a list of image files as a source. They have no targets."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any, NamedTuple

import tensorflow as tf

from ..core.pixels import offer_blank
from ..core.scene import SampleDict
from .balancing import refuse_sampling
from .freshness import PHOTO_SUFFIXES
from .options import OWN_DATASET_OPTIONS, Options, given_facts, warn_unused
from .photos import DataFacts, decode_photo, open_photo
from .shard_source import MANIFEST, names_shards
from .source import Row, RowPool, Source, rows_in_any_order


class PhotoList(NamedTuple):
    names: list[str]
    folder: str = ""  # the names are relative to this


def list_folder(folder: str) -> list[str]:
    names = []
    for place, _, files in (tf.io.gfile.walk if "://" in folder else os.walk)(folder):
        within = place[len(folder) :].replace(os.sep, "/").strip("/")
        names += [f"{within}/{file}".lstrip("/") for file in files]
    shown = [name for name in names if "/." not in f"/{name}"]
    return sorted(name for name in shown if name.lower().endswith(PHOTO_SUFFIXES))


def find_photos(source: Any) -> PhotoList | None:
    """Returns the image files that a source names, or None if it is an index or shards."""
    is_one = isinstance(source, str | os.PathLike)
    names = [os.path.expanduser(os.fsdecode(name)) for name in ([source] if is_one else source)]
    if not names:
        raise ValueError("source is an empty list. Give image files, or their folder.")
    first = names[0]
    if len(names) == 1 and tf.io.gfile.isdir(os.fsencode(first)):
        if tf.io.gfile.exists(os.fsencode(f"{first}/{MANIFEST}")):
            return None
        photos = PhotoList(list_folder(first), first)
    elif not first.lower().endswith(PHOTO_SUFFIXES) and (is_one or names_shards(first)):
        return None
    elif is_one and "*" in first:
        photos = PhotoList(sorted(tf.io.gfile.glob(first)))
    else:
        photos = PhotoList(names)
    if not photos.names:
        raise ValueError(
            f"{first} has no images, and no {MANIFEST}. Pass a folder of photos, or one that pack "
            "wrote."
        )
    return photos


def photo_source(photos: PhotoList, options: Options, facts: DataFacts) -> Source:
    refuse_sampling(options, "photos without labels")
    if options.split not in (None, "all"):
        raise ValueError("Image files have no splits. Leave split out, and pass that part.")
    unused = ("root", "cache", "snapshot", *OWN_DATASET_OPTIONS)
    warn_unused(options, "these are plain image files", *unused)
    total = len(photos.names)
    fixed = {**given_facts(options), "has_located_labels": facts.has_located_labels}
    names = tf.constant([os.fsencode(name) for name in photos.names])
    folder = os.fsencode(os.path.join(photos.folder, ""))

    def path_of(row: Row) -> tf.Tensor:
        return tf.strings.join([folder, tf.gather(names, row["position"])])

    def open_row(row: Row) -> SampleDict:
        at, name = row["position"], tf.gather(names, row["position"])
        sample = open_photo(tf.io.read_file(path_of(row)), name, facts, options.fast_jpeg)
        return {**sample, **fixed, "index": at}

    def pool(row: Row) -> RowPool:
        return RowPool(row["position"], tf.constant(total, tf.int64), lambda at: {"position": at})

    def examples() -> list[Any]:
        sizes = []
        for at in range(0, total, -(-total // 16)):
            # A file that fails is reported when its turn comes.
            with suppress(tf.errors.OpError):
                pixels = decode_photo(tf.io.read_file(path_of({"position": at})), facts)
                sizes.append((*pixels.shape[:2], photos.names[at]))
        return sizes

    count, rows, slice_rows = rows_in_any_order(total, options, lambda at, _: {"position": at})
    blank = {"image": offer_blank(facts.bands or 3, tf.uint8), **fixed}
    return Source(
        length=count,
        rows=rows,
        open=open_row,
        blank=lambda size: {**blank, "size": size},
        examples=examples,
        name_files=path_of,
        slice_rows=slice_rows,
        pool=pool,
        pool_sizes=[total],
    )
