"""Names and colours of classes. A colour depends on the class lists alone, never on the sample."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from explorer.data.dataset import Dataset

Colour = tuple[int, int, int]

# Okabe and Ito's seven. Each of the rest is as far as a bright colour can be from all before it,
# in normal vision and under the three dichromacies.
_HEX = (
    "e69f00 56b4e9 009e73 f0e442 0072b2 d55e00 cc79a7 8800ff ccffcc 99bb66 bb66ff 885533 "
    "00ffff aa3377 eeffaa 88ee66 9911cc ffaacc bb2200 ee4466 00dd99 dd00bb 999933 9977dd "
    "8855ff aa6633 bbdd88 993399 bb1155 ff77dd 88cc33 aaffee bb5599 aaccff ee7799 ccff00 "
)
COLOURS: tuple[Colour, ...] = tuple((r, g, b) for r, g, b in map(bytes.fromhex, _HEX.split()))
NEUTRAL: Colour = (128, 128, 128)
WEIGHTS_NAMED = 4
_BACKGROUND_NAMES = ("background", "__background__", "_background_", "bg")


def css(colour: Colour) -> str:
    return "#" + bytes(colour).hex()


def object_colour(object_id: int) -> Colour:
    return COLOURS[(object_id - 1) % len(COLOURS)]


def text_colour(behind: Colour) -> Colour:
    """Black or white, whichever has more contrast."""
    red, green, blue = ((level / 255) ** 2.2 for level in behind)
    return (0, 0, 0) if 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.18 else (255, 255, 255)


class Palette:
    """Box labels and mask ids of one name share a colour. Unnamed ones go by their number."""

    def __init__(
        self, classes: Sequence[str] = (), mask_classes: Mapping[int, str] | None = None
    ) -> None:
        self.classes, self.mask_classes = list(classes), dict(mask_classes or {})
        mask_names = [n for id_, n in sorted(self.mask_classes.items()) if not self.is_clear(id_)]
        names = dict.fromkeys([*self.classes, *mask_names])
        self._places = {name: place for place, name in enumerate(names)}
        self.keypoint_names: Sequence[str] = ()
        self.skeleton: Sequence[tuple[int, int]] = ()

    @classmethod
    def of(cls, data: Dataset | None) -> Palette:
        if data is None:
            return cls()
        palette = cls(data.classes, data.mask_classes)
        palette.keypoint_names, palette.skeleton = data.keypoint_names, data.skeleton
        return palette

    def remapped(self, mapping: Mapping[int, int]) -> Palette:
        """Returns the palette for masks with remapped ids. Merged classes take the first name."""
        new = copy(self)
        new.mask_classes = {}
        for old, name in sorted(self.mask_classes.items(), reverse=True):
            if old in mapping:
                new.mask_classes[mapping[old]] = name
        return new

    def box_name(self, label: int) -> str:
        return self.classes[label] if 0 <= label < len(self.classes) else str(label)

    def label_name(self, label: Any) -> str:
        """Puts a whole image's label in words: a class, a number, or a weight for each class."""
        if not np.ndim(label):
            is_class = isinstance(label, int | np.integer)
            return self.box_name(int(label)) if is_class else f"{float(label):.6g}"
        held = np.argsort(-label, kind="stable")[: np.count_nonzero(label)].tolist()
        names = [
            self.box_name(at) if label[at] == 1 else f"{label[at]:.2f} {self.box_name(at)}"
            for at in sorted(held[:WEIGHTS_NAMED])
        ]
        if rest := len(held) - len(names):
            names.append(f"{rest} more")
        return " + ".join(names) or "none"

    def mask_name(self, mask_id: int) -> str:
        return self.mask_classes.get(mask_id, str(mask_id))

    def is_clear(self, mask_id: int) -> bool:
        """Whether the id is background, which an overlay leaves untinted."""
        name = self.mask_classes.get(mask_id)
        return mask_id == 0 if name in (None, "0") else str(name).lower() in _BACKGROUND_NAMES

    def box_colour(self, label: int) -> Colour:
        place = self._places[self.classes[label]] if 0 <= label < len(self.classes) else label
        return COLOURS[place % len(COLOURS)]

    def mask_colour(self, mask_id: int) -> Colour:
        if self.is_clear(mask_id):
            return NEUTRAL
        # A mask drawn from polygons holds label + 1.
        place = self._places.get(self.mask_classes.get(mask_id, ""), mask_id - 1)
        return COLOURS[place % len(COLOURS)]
