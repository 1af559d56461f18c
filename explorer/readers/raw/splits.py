"""Gives each sample its split, from lists or folders, and puts the splits in order."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from explorer.base.problems import FileError, Log
from explorer.base.wording import brief, counted, some
from explorer.data.names import folder_of, split_folders, split_in, split_rank, stem_of, words
from explorer.readers.files.text import lines_of
from explorer.readers.raw.raw_samples import Found, RawSample, Search

_LIST_WORDS = {"list", "set", "split", "files", "ids", "images", "names", "id", "img", "filenames"}


def is_split_list(file: str) -> bool:
    """Whether a file lists a split, as train.txt does and VOC's aeroplane_train.txt does not."""
    named = [word for word in words(stem_of(file)) if word.isalpha() and word not in _LIST_WORDS]
    return len(named) == 1 and split_in(named[0]) is not None


def listed_images(search: Search, file: str) -> list[str]:
    """The images that a list names. A line may go on with a mask's path, or a class."""
    found, missing = [], []
    for row, line in lines_of(search.texts.read(file)):
        if line.startswith("#"):
            continue
        first = re.split(r"[\s,;]", line)[0]
        finder = search.finder
        if matches := finder.matches(line.strip("\"',;"), file) or finder.matches(first, file):
            found += matches
        else:
            missing.append((row, line))
    for row, line in missing if found else []:
        search.log.add("missing_image", file, f"image {brief(line)} is missing", "left out", row)
    return found


def _from_lists(search: Search, found: Found) -> None:
    stems = {stem_of(sample.name) for sample in found.samples}
    files = [
        f for f in search.tree.with_suffix("txt") if stem_of(f) not in stems and is_split_list(f)
    ]
    # VOC has lists per task, and those for detection cover the most.
    task = "segmentation" if found.box_format is None else "main"
    files.sort(
        key=lambda f: (
            split_in(stem_of(f)) == "trainval",
            task not in f.lower(),
            split_rank(split_in(stem_of(f))),
        )
    )
    splits: dict[str, str] = {}
    origin: dict[str, str] = {}
    for file in files:
        if "imagesets/" in file.lower() and re.search(r"/(action|layout)/", file.lower()):
            continue
        try:
            images = listed_images(search, file)
        except FileError as error:
            search.log.fail("unreadable_file", error, "not read")
            continue
        split = split_in(stem_of(file)) or ""
        for image in images:
            first = origin.setdefault(image, file)
            rival = splits.setdefault(image, split) != split != "trainval"
            if rival and folder_of(first) == folder_of(file):
                what = f"lists {image}, as {first} does"
                search.log.add(
                    "duplicate_image", file, what, f"kept in {splits[image]}", None, image
                )
        if images:
            found.files.append(file)
            found.listed_splits.add(split)
    for sample in found.samples:
        sample.split = sample.split or splits.get(sample.name)


def _without_repeats(samples: Sequence[RawSample], log: Log) -> list[RawSample]:
    """Keeps each image once, in the first of its splits, so that none is trained on and scored."""
    first: dict[str, RawSample] = {}
    kept = []
    repeats: Counter[tuple[str, str, str | None]] = Counter()
    for sample in samples:
        earlier = sample if sample.embedded else first.setdefault(sample.name, sample)
        if earlier is sample:
            kept.append(sample)
        elif earlier.source == sample.source and earlier.split == sample.split:
            earlier.objects += sample.objects
            what = f"lists {sample.name} a second time"
            log.add(
                "duplicate_image",
                sample.source,
                what,
                "joined with the first",
                sample.row,
                sample.name,
            )
        else:
            repeats[sample.source, earlier.source, earlier.split] += 1
    for (file, other, split), count in repeats.items():
        what = f"describes {counted(count, 'image')} that {other} has too"
        log.add("duplicate_image", file, what, f"kept only in {split or other}")
    return kept


def names_of(splits: Iterable[str | None]) -> list[str]:
    return [split for split in dict.fromkeys(splits) if split is not None]


def arrange(search: Search, found: Found) -> None:
    """Sets each sample's split, and sorts the samples so that each split's are together."""
    by_folder = split_folders({folder_of(sample.name) for sample in found.samples})
    folders_divide = len({split for split, _ in by_folder.values()}) > 1
    if folders_divide and len({sample.split for sample in found.samples}) == 1:
        for sample in found.samples:
            sample.split = None  # one annotation file for all, whatever its name says
        found.listed_splits.clear()
    if any(sample.split is None for sample in found.samples):
        # One folder named 'train' often holds all the images, with lists that divide them.
        # YOLO trains on what its lists name, whatever the folders hold.
        if not folders_divide or (found.format == "yolo" and not found.listed_splits):
            _from_lists(search, found)
        for sample in found.samples:
            own = by_folder.get(folder_of(sample.name), (None,))[0]
            sample.split = sample.split or (None if own in found.listed_splits else own)
    found.samples.sort(key=lambda sample: split_rank(sample.split))
    found.samples = _without_repeats(found.samples, search.log)
    splits = Counter(sample.split for sample in found.samples)
    if "trainval" in splits and "train" not in splits:
        search.log.note("There is no split called train, so trainval is taken for it.")
        for sample in found.samples:
            sample.split = "train" if sample.split == "trainval" else sample.split
        found.samples.sort(key=lambda sample: split_rank(sample.split))
    if None in splits and len(splits) > 1:
        loose = [sample.name for sample in found.samples if sample.split is None]
        search.log.note(f"In no split, and placed last: {some(loose)}.")
