"""Decides once for a dataset what its mask files mean, and says so in the notes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from explorer.base.decisions import Decision
from explorer.base.problems import LoadError, Log
from explorer.base.wording import counted
from explorer.data.pixels import unpack_colours
from explorer.readers.files.images import ImageFile
from explorer.readers.masks.scheme import (
    ALPHA,
    BLUE,
    GREEN,
    RED,
    MaskScheme,
    colour_text,
    restore_levels,
)
from explorer.readers.masks.survey import GRAY, WHITE, MaskHistogram, survey
from explorer.readers.raw.class_lists import Legend
from explorer.readers.raw.known import VOID_NAMES, voc_colour

_VOC_IDS = {voc_colour(id): id for id in (*range(64), 255)}
_CHANNELS = {RED: "red", GREEN: "green", BLUE: "blue", ALPHA: "alpha"}


def _total(counts: Iterable[dict[int, int]]) -> Counter[int]:
    total: Counter[int] = Counter()
    for each in counts:
        total.update(each)
    return total


def _palettes_hold_ids(histograms: Sequence[MaskHistogram]) -> bool:
    """Whether palette indices are ids. They are not if an encoder chose the palettes."""
    entries = {entry for histogram in histograms for entry in histogram.palette.items()}
    colours = {colour for _, colour in entries}
    if len({index for index, _ in entries}) < len(entries):
        return False
    if colours == {0, WHITE} and len(entries) == 2:
        return False
    others = [
        histogram for histogram in histograms if not histogram.palette and not histogram.is_blank
    ]
    if any(colour % GRAY for histogram in others for colour in histogram.colours):
        return False
    return not (others and all(colour % GRAY == 0 for colour in colours))


def _id_channel(histograms: Sequence[MaskHistogram], colours: Counter[int]) -> int | None:
    """The channel that holds the numbers, or None where the masks are in colour."""
    if len(colours) == 1 and any(len(histogram.alpha) > 1 for histogram in histograms):
        return ALPHA
    coloured = [colour for colour in colours if colour % GRAY]
    if not coloured:
        return RED
    levels = unpack_colours(np.array(list(colours)))
    if all(histogram.picture.header.format == "JPEG" for histogram in histograms):
        tinted = np.ptp(levels, axis=1) > 24
        if np.array(list(colours.values()))[tinted].sum() < 0.001 * colours.total():
            return RED
    in_use = np.flatnonzero(levels.any(axis=0))
    return int(in_use[0]) if len(in_use) == 1 and levels.max() < 64 else None


def _main_colours(colours: Counter[int]) -> list[int]:
    """The colours that were painted, among those that smoothing or JPEG made from them."""
    main: list[int] = []
    for colour, count in colours.most_common(2000):
        distances = np.abs(
            unpack_colours(np.array([colour, *main])) - unpack_colours(np.array(colour))
        )
        if not main or (count > colours.total() / 2000 and distances[1:].max(axis=1).min() > 40):
            main.append(colour)
    return main


def _by_colour(histograms: Sequence[MaskHistogram], legend: Legend | None, log: Log) -> MaskScheme:
    seen = _total(histogram.all_colours for histogram in histograms)
    snap = any(histogram.picture.header.format == "JPEG" for histogram in histograms)
    if legend and legend.colours:
        table, names = legend.colours, legend.names
        log.decide("mask_classes", None, f"Mask colours become ids through {legend.file}.")
    else:
        snap = snap or len(seen) > 255
        painted = sorted(_main_colours(seen) if snap else seen)
        if len(painted) > 2 and all(colour in _VOC_IDS for colour in painted):
            table, order = {colour: _VOC_IDS[colour] for colour in painted}, "as in Pascal VOC"
        else:
            table, order = {c: id for id, c in enumerate(painted)}, "in the order of their values"
        names = {id: f"colour {colour_text(colour)}" for colour, id in table.items() if id != 255}
        if legend and (legend.given or order == "as in Pascal VOC"):
            names.update(legend.names)
        log.decide(
            "mask_classes",
            None,
            f"Masks hold {counted(len(table), 'colour')} and no table names them, so they are "
            f"numbered {order}.",
        )
    if snap:
        log.note("Masks are smoothed or lossy: each pixel takes the nearest class colour.")
    ignore_id = -1 if names.get(255, "void").lower() not in VOID_NAMES else 255
    if len(table) == 2 and table.get(0) == 0 and (snap or set(seen) <= set(table)):
        ignore_id = 0
    return MaskScheme(dict(names), ignore_id, dict(table), snap, highest=max(*table.values(), 255))


def _threshold(levels: Counter[int], each: Sequence[dict[int, int]]) -> int | None:
    """Returns the level that separates foreground from background, if the masks are binary."""
    present = set(levels) - {0}
    if present == {65535}:
        return 32768
    if not present or not 128 <= max(present) <= 255 or min(present) < 0:
        return None
    if min(present) >= (200 if len(present) == 1 else 240):
        return 128
    if present == {1, 255} and not any(1 in one and 255 in one for one in each):
        return 1
    bright = sum(count for level, count in levels.items() if level >= 240)
    between = sum(count for level, count in levels.items() if 16 <= level < 240)
    # Smoothing leaves levels all over the range; class ids stay at its low end.
    smoothed = sum(128 <= level < 255 for level in present) >= 3
    spread_thin = len(present) > 16 or 10 * between < bright
    return 128 if smoothed and spread_thin and 2 * bright > between else None


def _meaning_of_255(levels: Counter[int], legend: Legend | None) -> tuple[str, str]:
    ids = set(levels) - {0, 255}
    if legend and 255 in legend.names:
        void = legend.names[255].lower() in VOID_NAMES
        return "ignore" if void else "class", f"{legend.file} calls it {legend.names[255]!r}"
    if -1 in levels:
        return "class", "-1 occurs too"
    if max(levels) > 255:
        return "class", "larger ids occur too"
    if 255 in levels and ids and min(ids) >= 25 and len(ids) < 10 and not legend:
        return "class", "the ids are gray levels spread over the range"
    return "ignore", "other class ids occur" if ids else "there are more than two classes"


def _by_level(
    scheme: MaskScheme,
    histograms: Sequence[MaskHistogram],
    legend: Legend | None,
    mask_255: str | None,
    log: Log,
) -> MaskScheme:
    each = [scheme.levels(histogram) for histogram in histograms]
    levels = _total(each)
    many_classes = legend is not None and len(legend.names) > 2
    threshold = _threshold(levels, each)
    if mask_255 == "foreground" or (mask_255 is None and threshold and not many_classes):
        scheme.threshold, scheme.ignore_id = threshold or 1, 0
        scheme.two_valued = mask_255 is None and len(levels) <= 2
        scheme.names = _binary_names(legend)
        mixed = " Some hold 0 and 1, others 0 and 255." if threshold == 1 else ""
        why = f"Masks are binary: 255 means foreground, and values from {scheme.threshold} up"
        log.decide("mask_255", "foreground", f"{why} become 1.{mixed}")
        return scheme
    if jpegs := [each.picture.name for each in histograms if each.picture.header.format == "JPEG"]:
        scheme.mapping = restore_levels(levels, legend.names if legend else ()) or {}
        if not scheme.mapping:
            raise LoadError(
                f"{jpegs[0]} holds class ids as a JPEG, which turns them into other ids along "
                "every edge. Export the masks again as PNG; converting these files does not undo "
                "that. Or pass masks=False.",
                [Decision.among("masks", None, "The masks hold class ids as JPEG.", [False])],
            )
        log.note("Masks are lossy: each pixel takes the nearest of the ids that were painted.")
        levels = _total({scheme.mapping.get(n, n): count} for n, count in levels.items())
    if mask_255 is None and set(levels) <= {0, 1} and not many_classes:
        scheme.ignore_id, scheme.names, scheme.listed = 0, _binary_names(legend), True
        log.decide("mask_255", "foreground", "Masks are binary, 0 and 1, and are padded with 0.")
    else:
        meaning, reason = (
            (mask_255, "mask_255 says so") if mask_255 else _meaning_of_255(levels, legend)
        )
        scheme.ignore_id = 255 if meaning == "ignore" else -1
        scheme.listed = legend is not None
        unnamed = {id: str(id) for id in levels if id != scheme.ignore_id}
        scheme.names = dict(legend.names) if legend else unnamed
        if legend and 0 in levels and 0 not in legend.names:
            scheme.names[0] = "background"
        is_what = "means ignore" if meaning == "ignore" else "is a class and -1 means ignore"
        log.decide("mask_255", meaning, f"In masks 255 {is_what}, because {reason}.")
    return scheme


def _binary_names(legend: Legend | None) -> dict[int, str]:
    names = [legend.names[id] for id in sorted(legend.names)] if legend else []
    if len(names) not in (1, 2):
        names = ["foreground"]
    return dict(enumerate(["background", *names][-2:]))


def _table_fits(legend: Legend | None, seen: Counter[int], holds_numbers: bool) -> bool:
    """Whether the masks hold the table's colours. If not, the table only names their ids."""
    if not legend or not legend.colours:
        return False
    shown = {colour: count for colour, count in seen.items() if colour}
    listed = sum(count for colour, count in shown.items() if colour in legend.colours)
    whites_only = set(shown) & set(legend.colours) == {WHITE} and len(shown) > 1
    if holds_numbers:
        return 2 * listed > sum(shown.values()) and not whites_only
    return listed > 0 or len(seen) > 255  # smoothing may leave no colour exact


def decide(
    pictures: Sequence[ImageFile], legend: Legend | None, mask_255: str | None, log: Log
) -> tuple[MaskScheme, list[MaskHistogram]]:
    first_look = Log()
    histograms = survey(pictures, first_look)
    if not histograms:
        log.extend(first_look)
        return MaskScheme(), []
    indices = _palettes_hold_ids(histograms)
    in_colour = [each for each in histograms if each.colours and not (each.palette and indices)]
    channel = _id_channel(in_colour, _total(each.colours for each in in_colour))
    seen = _total(histogram.all_colours for histogram in histograms)
    deep = any(histogram.picture.header.bits > 8 and histogram.values for histogram in histograms)
    by_table = not deep and _table_fits(legend, seen, channel is not None)
    if by_table and legend and channel is not None and all(each.palette for each in histograms):
        listed = (pair for each in histograms for pair in each.palette.items())
        by_table = any(legend.colours.get(colour, index) != index for index, colour in listed)
    if channel is None and not by_table and len(histograms) < len(pictures) and len(seen) < 256:
        # A colour that is not seen now would get no id.
        histograms = survey(pictures, first_look := Log(), complete=True)
    log.extend(first_look)
    if channel is None or by_table:
        if legend and legend.colours and not by_table:
            log.add("unknown_colour", legend.file, "lists none of the masks' colours", "not used")
        scheme = _by_colour(
            histograms, None if legend and legend.colours and not by_table else legend, log
        )
        if mask_255 in ("ignore", "class"):
            scheme.ignore_id = 255 if mask_255 == "ignore" else -1
        meaning = {255: "ignore", -1: "class"}.get(scheme.ignore_id, "foreground")
        why = f"The masks are in colour, and are padded with {scheme.ignore_id}."
        log.decide("mask_255", meaning, why, ("ignore", "class"), noted=False)
    else:
        if channel != RED or any(colour % GRAY for each in in_colour for colour in each.colours):
            log.note(f"Masks are read from their {_CHANNELS[channel]} channel.")
        scheme = _by_level(
            MaskScheme(indices=indices, channel=channel), histograms, legend, mask_255, log
        )
    if len(histograms) + len(first_look.failures) < len(pictures):
        log.note(
            f"That was decided from {len(histograms):,} of {len(pictures):,} masks; "
            "`augmentation-explorer check` tests it against all."
        )
    return scheme, histograms
