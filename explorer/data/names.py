"""What the words in file and folder names say: a split, photographs, or masks."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import takewhile

# The split of the samples that have no label. It serves for prediction only.
UNLABELLED = "unlabelled"
_SPLIT_RANKS = {"train": 0, "val": 1, "test": 2, None: 4, UNLABELLED: 5}
_SPLIT_WORDS = {
    **dict.fromkeys(["train", "training", "trainset"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "validate", "valset", "eval", "dev"], "val"),
    **dict.fromkeys(["minival", "evaluation"], "val"),
    **dict.fromkeys(["test", "testing", "testset"], "test"),
    "trainval": "trainval",
}


def _word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


IMAGE_WORDS = _word_set(
    "image images img imgs im jpegimages pngimages jpeg jpg png photo photos picture pictures "
    "frame frames rgb raw original originals input inputs sat data dir"
)
INSTANCE_WORDS = _word_set("instance instances inst instanceids object objects ped")
COLOUR_WORDS = _word_set("color colour colors colours colored coloured colormap colormaps rgb")
MASK_WORDS = (INSTANCE_WORDS - {"ped"}) | _word_set(
    "mask masks msk label labels lbl lab labelids labeltrainids labelmap labelmaps annotation "
    "annotations ann anns anno annos annot gt gts gtfine gtcoarse groundtruth groundtruths truth "
    "seg segs segm segmap segmaps segmentation segmentations segmentationclass segmented "
    "segmentationobject semantic semantics semseg trimap trimaps matte mattes alpha manual "
    "target targets"
)
# These only ever stand beside a mask word, or end the name of a mask.
MASK_COMPANIONS = COLOUR_WORDS | _word_set("class classes id ids ground fine coarse ped map maps")
PREVIEW_WORDS = _word_set(
    "visualization visualizations visualisation vis viz overlay overlays preview previews "
    "thumbnails"
)
ROLE_WORDS = IMAGE_WORDS | MASK_WORDS | MASK_COMPANIONS

_PROSE = ("readme", "license", "licence", "copying", "citation", "credits", "requirements")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_A-Za-z]+")
_JOINED = re.compile(r"(train|val|test)(annot|images?|imgs?|masks?|labels?)$")


def fold(name: str) -> str:
    """A name as it is compared: without case, and with composed accents."""
    return name.lower() if name.isascii() else readable(name).casefold()


def readable(name: str) -> str:
    """A file name as text. One that is not UTF-8 usually comes from a Windows archive."""
    repaired = re.sub("[\udc80-\udcff]", _from_windows, name)
    return unicodedata.normalize("NFC", repaired)


def _from_windows(escaped: re.Match[str]) -> str:
    return bytes([ord(escaped[0]) - 0xDC00]).decode("cp1252", "replace")


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def stem_of(path: str) -> str:
    name = name_of(path)
    return name.rpartition(".")[0] or name


def suffix_of(path: str) -> str:
    _, dot, suffix = name_of(path).rpartition(".")
    return suffix.lower() if dot else ""


def shared_length(*sequences: Sequence[str]) -> int:
    """How many items at the start all of them have in common."""
    columns = zip(*sequences, strict=False)
    return sum(1 for _ in takewhile(lambda column: len(set(column)) == 1, columns))


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


@lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    """'PedMasks_val2017' gives ped, masks, val, 2017."""
    found: list[str] = []
    name = re.sub("(?i)leftimg8bit", "Img", unicodedata.normalize("NFC", name))
    for word in _WORD.findall(name):
        joined = _JOINED.match(word.lower())
        found += joined.groups() if joined else [word.casefold()]
    return tuple(found)


def split_name(name: str) -> str:
    """The usual name of a split; an unusual one stays as it is."""
    return _SPLIT_WORDS.get(name.lower(), name)


def split_rank(split: str | None) -> tuple[int, str]:
    """Sorts splits: train, val, test, any others, the samples in none, and the unlabelled."""
    return _SPLIT_RANKS.get(split, 3), split or ""


def split_in(name: str) -> str | None:
    """The split that one file or folder name mentions."""
    found = [_SPLIT_WORDS[word] for word in words(name) if word in _SPLIT_WORDS]
    if set(found) == {"train", "val"}:
        return "trainval"
    if found == ["train"] and "extra" in words(name):
        return "train_extra"  # Cityscapes' coarsely labelled images
    return found[0] if found and set(found) != {"train", "test"} else None


@lru_cache(maxsize=4096)
def split_along(path: str) -> str | None:
    """The split that a path mentions; the innermost mention counts."""
    return next(filter(None, map(split_in, reversed(path.split("/")))), None)


def is_prose(path: str) -> bool:
    """Whether a file's name says that it is written for people."""
    return fold(name_of(path)).startswith(_PROSE)


def is_role(name: str) -> bool:
    """Whether a folder name only says what kind of files it holds, as 'images' does."""
    return bool(words(name)) and ROLE_WORDS.issuperset(words(name))


def split_folders(folders: Iterable[str]) -> dict[str, tuple[str, int]]:
    """For each folder below a split folder: the split, and the depth at which it is named.

    Siblings decide, because 'train' beside 'bus' and 'car' is a class.
    """
    paths = {folder: tuple(folder.split("/")) for folder in folders if folder}
    children: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for parts in paths.values():
        for depth, part in enumerate(parts):
            children[parts[:depth]].add(part)

    def holds_splits(parent: tuple[str, ...]) -> bool:
        names = [name for name in children[parent] if not is_role(name)]
        named = [name for name in names if split_in(name)]
        exact = {split_name(name) for name in named if name.lower() in _SPLIT_WORDS}
        nested = any((*parent, name) in children for name in named if name.lower() in _SPLIT_WORDS)
        return 2 * len(named) > len(names) or len(exact) > 1 or (nested and len(names) < 5)

    kinds = {
        p: len({split_in(n) for n in children[p]} - {None}) for p in children if holds_splits(p)
    }
    found = {}
    for folder, parts in paths.items():
        depths = [d for d, part in enumerate(parts) if parts[:d] in kinds and split_in(part)]
        if depths:  # in test_data/train, the level with several splits is the one meant
            depth = max(depths, key=lambda d: kinds[parts[:d]] > 1)
            found[folder] = (split_in(parts[depth]) or "", depth)
    return found
