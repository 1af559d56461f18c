"""Before a fault is reported, asks whether it is the audit that assumed something wrong."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from explorer.data.box_formats import BOX_FORMATS
from explorer.diagnostics.audit import layouts
from explorer.diagnostics.audit.box_checks import check_boxes, live_rows, rounded_forms
from explorer.diagnostics.audit.examiner import Examiner
from explorer.diagnostics.audit.faults import changes_text
from explorer.diagnostics.audit.feeds import KEYPOINT_FORMATS, Feed, Ids, Slot, array_for
from explorer.diagnostics.audit.judging import Verdict, expected_in, is_turned, judge
from explorer.diagnostics.audit.running import Run
from explorer.diagnostics.audit.views import project

BOX_KINDS = ("box_drift", "box_kept", "box_lost")
DRIFTS = {"boxes": "box_drift", "mask": "mask_misaligned", "keypoints": "keypoint_drift"}


class Doubt(NamedTuple):
    """What only the user can tell."""

    message: str
    remedy: str
    tried: bool = False


class OtherReading:
    """The verdicts under the likeliest reading of the function, and what that leaves open."""

    def __init__(self, examiner: Examiner, first: Run) -> None:
        self.examiner, self.settings = examiner, examiner.settings
        self.verdicts = (
            [judge(first)]
            if first.error and not first.count
            else examiner.examine(first.feed, first)
        )
        self.notes: list[str] = []
        self.doubts: list[Doubt] = []
        if any(verdict.run.draws for verdict in self.verdicts):
            self._mask_ids()
            self._tables()
            self._untouched()
            self._box_formats()
            self._keypoint_format()
            self._adopt(
                layouts.other_shapes(self.feed, examiner.subject, self.settings), *DRIFTS.values()
            )
            self._static()

    @property
    def feed(self) -> Feed:
        return self.verdicts[0].run.feed

    def _adopt(self, feeds: Iterable[Feed], *kinds: str) -> bool:
        found = clearing(self.examiner, self.verdicts, feeds, *kinds)
        self.verdicts = found or self.verdicts
        return bool(found)

    def _changes(self, kind: str) -> dict[float, float]:
        faults = (f for verdict in self.verdicts for f in verdict.faults if f.kind == kind)
        return {old: new for fault in faults for old, new in fault.changes.items()}

    def _mask_ids(self) -> None:
        """Code for binary masks, or for ids in a byte, is not to blame for what it does to 257."""
        faults = [f for v in self.verdicts for f in v.faults if f.kind.startswith("mask")]
        if not faults or self.settings.knows("mask_ids"):
            return
        top = max(np.max(fault.draw.output.mask) for fault in faults)  # type: ignore[arg-type]
        if top == 1 or np.isclose(top * 255, self.feed.mask_ids.given[1:], rtol=0.01).any():
            feed = replace(self.feed, mask_ids=Ids.of({0: 0, 255: 1}, ground=True))
            self.notes.append("It takes a mask to be binary, so it was given 0 and 255.")
        elif 0 < top <= 255 and any(fault.kind == "mask_changed" for fault in faults):
            feed = layouts.with_small_ids(self.feed, self.settings)
            self.notes.append("Mask ids above 255 do not survive it, so it was given small ones.")
        else:
            return
        self.verdicts = self.examiner.examine(feed)

    def _tables(self) -> None:
        """Ids that always become the same other ids, and not by rounding, are meant to."""
        for name, kind in (("mask_ids", "mask_changed"), ("labels", "label_changed")):
            changes, given = self._changes(kind), getattr(self.feed, name).given
            if not changes or name in self.settings.said:
                continue
            # An id that no fault names has stayed as it was, or was out of sight.
            for unseen in {0.0, next(new - old for old, new in changes.items())}:
                new = np.array([changes.get(old, old + unseen) for old in given])
                rounded = (rounded_forms(given) == new[:, None]).any(axis=1).all()
                shuffled = name == "labels" and (np.diff(new) < 0).any()
                if (
                    rounded
                    or shuffled
                    or (new % 1).any()
                    or len(set(new)) < min(2, len(set(given)))
                ):
                    continue
                feed = replace(self.feed, **{name: Ids(given, new.astype(int))})  # type: ignore[arg-type]
                verdicts = [judge(verdict.run.read_as(feed)) for verdict in self.verdicts]
                if not any(kind in verdict.kinds for verdict in verdicts):
                    self.verdicts = verdicts
                    self.notes.append(
                        f"In every draw, {name.replace('_', ' ')[:-1]} {changes_text(changes)}. "
                        f"That is taken as meant; if it is not, pass your ids as {name}=."
                    )
                    break

    def _untouched(self) -> None:
        """A target that only the audit put there may be one that the function has never met."""
        said = {"boxes": "box_format", "mask": "mask_ids", "keypoints": "flip_pairs"}
        for target in self.feed.targets:
            feed, slot = self.feed, self.feed.slot(target)
            is_ours = isinstance(feed.slots, dict) and not {
                "like",
                "roles",
                "targets",
                said[target],
            } & set(self.settings.said)
            if not (is_ours or (feed.guessed and "targets" not in self.settings.said)):
                continue
            assert slot is not None
            runs = [verdict.run for verdict in self.verdicts]
            if all(_is_untouched(run, target, slot) for run in runs) and self._adopt(
                [layouts.without(feed, target)], DRIFTS[target]
            ):
                rest = self.feed.targets
                call = f"targets={rest!r}" if rest and is_ours else "like= or roles="
                message = (
                    f"It moves the image and leaves the {target} untouched, which is a fault only "
                    "if your data has that there."
                )
                self.doubts.append(Doubt(message, f"Say what your data has, with {call}."))

    def _box_formats(self) -> None:
        first, formats = self.feed, self.settings.box_formats
        faults = (f for verdict in self.verdicts for f in verdict.faults if f.kind in BOX_KINDS)
        why = next((f" As {first.box_format} they are not. {f.message}" for f in faults), "")
        outputs = [first.output_box_format] if first.output_box_format else [None, *BOX_FORMATS]
        if found := in_other_format(self.examiner, self.verdicts, formats, outputs):
            self.verdicts, name, out = (
                found,
                found[0].run.feed.box_format,
                found[0].run.feed.output_box_format,
            )
            message = f"Its boxes are right if they go in as {name} and come back as {out or name}."
            call = f"box_format={name!r}" + f", output_box_format={out!r}" * bool(out)
            self.doubts.append(Doubt(message + why, f"If that is meant, pass {call}.", tried=True))

    def _keypoint_format(self) -> None:
        said, old = self.settings.said, self.feed.keypoint_format
        names = (
            n for n in KEYPOINT_FORMATS if "like" not in said or ("rel" in n) == ("rel" in old)
        )
        others = [replace(self.feed, keypoint_format=name) for name in names if name != old]
        if "keypoint_format" not in said and self._adopt(others, "keypoint_drift"):
            name = self.feed.keypoint_format
            message = f"Its keypoints follow the image as {name}, and not as {old}."
            self.doubts.append(
                Doubt(message, f"If that is meant, pass keypoint_format={name!r}.", tried=True)
            )

    def _static(self) -> None:
        # A batch has one size, and so has data for which the user gave only one.
        if self.feed.static and not self.feed.batch and len(self.settings.sizes) > 1:
            message = "It fails unless every shape is known when tf.data traces it."
            remedy = (
                "If your images all have one size, pass like= or sizes=[(height, width)]. If not, "
                "read sizes with tf.shape(image), not image.shape."
            )
            self.doubts.append(Doubt(message, remedy))


def _is_untouched(run: Run, target: str, slot: Slot) -> bool:
    given = array_for(slot, run.probe, run.feed)
    outputs = (getattr(d.output, "raw_boxes" if target == "boxes" else target) for d in run.draws)
    return all(one is not None and np.array_equal(one.ravel(), given.ravel()) for one in outputs)


def clearing(
    examiner: Examiner, verdicts: list[Verdict], feeds: Iterable[Feed], *kinds: str
) -> list[Verdict]:
    """The verdicts on the first feed under which these faults are gone; none if there is none."""
    faulty = next((verdict for verdict in verdicts if verdict.kinds & set(kinds)), None)
    if faulty is None:
        return []
    for feed in feeds:
        first = judge(examiner.run(feed, faulty.run.probe, count=faulty.draws_to_clear(*kinds)))
        # A reading under which nothing moves, or nothing is compared, clears every fault.
        as_telling = _moves(first.run) >= _moves(faulty.run) and all(
            first.compared[target] for target in feed.targets if faulty.compared[target]
        )
        if first.clears(*kinds) and as_telling:
            found = examiner.examine(feed, first.run) if len(verdicts) > 1 else [first]
            pairs = zip(verdicts, found, strict=True)
            if all(new.clears(*kinds) or not old.checked for old, new in pairs):
                return found
    return []


def _moves(run: Run) -> bool:
    views = (view for draw in run.draws for view in draw.views)
    return any(np.abs(project(v.matrix, run.probe.dots) - run.probe.dots).max() > 1 for v in views)


def in_other_format(
    examiner: Examiner,
    verdicts: list[Verdict],
    inputs: Iterable[str],
    outputs: Iterable[str | None],
) -> list[Verdict]:
    """The verdicts under the first formats in which the boxes are right. None is "the same"."""

    def promising(old: Run) -> Iterator[Feed]:
        runs = {old.feed.box_format: old}
        for output in outputs:
            for name in inputs:
                feed = replace(old.feed, box_format=name, output_box_format=output)
                runs[name] = runs.get(name) or examiner.run(feed, old.probe)
                run, turned = runs[name], is_turned(runs[name])
                draws = [
                    d.read_as(feed) for d in run.draws if d.views and d.output.boxes is not None
                ]
                faults = (f for draw in draws for f in check_boxes(draw, expected_in(draw), turned))
                if (
                    not run.error
                    and not any(f.kind in BOX_KINDS for f in faults)
                    and any(map(live_rows, draws))
                ):
                    yield feed

    # A box that is kept too long, or is a pixel off, is in the right format.
    kinds = ("box_drift", "box_lost")
    faults = ((f, v.run) for v in verdicts for f in v.faults if f.kind in kinds)
    gross = (
        run for f, run in faults if f.pixels is None or f.pixels > 3 * max(1, f.draw.views[0].zoom)
    )
    faulty = next(gross, None)
    return clearing(examiner, verdicts, promising(faulty), *kinds) if faulty else []
