"""The settings of `load`, checked once."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from explorer.base.errors import ExplorerError, check_choice
from explorer.base.files import PathLike
from explorer.base.load_arguments import FILE_ARGUMENTS
from explorer.data.exports import Export
from explorer.data.kinds import PLANE_KINDS, check_plane_names
from explorer.readers.raw.typed import plain_value


class EarlierExport(NamedTuple):
    path: str
    export: Export


@dataclass(frozen=True)
class LoadOptions:
    """See `load` for their meaning. None means: work it out from the data."""

    format: str | None = None
    box_format: str | None = None
    images: PathLike | None = None
    masks: PathLike | bool | None = None
    classes: PathLike | Sequence[str] | None = None
    mask_classes: PathLike | Sequence[str] | Mapping[Any, str] | None = None
    mask_kind: str | None = None
    mask_255: str | None = None
    voc_offset: str | None = None
    white_level: int | None = None
    decimal: str | None = None
    encoding: str | None = None
    label: str | Sequence[str] | bool | None = None
    yolo_rows: str | None = None
    label_form: str | None = None
    uncertain: str | None = None
    object_masks: bool | None = None
    keypoints: Sequence[int] | Literal[False] | None = None
    flip_pairs: Sequence[Sequence[int]] | None = None
    # By kind of plane: False, a folder or a glob, or for a named kind a dict of those.
    planes: Mapping[str, Any] = field(default_factory=dict)
    bands: str | Sequence[int] | None = None
    value_range: Sequence[float] | None = None
    run_order: str | None = None
    declared_size: str | None = None
    earlier: EarlierExport | None = None  # the export that `classes` named, once it has been read

    def __post_init__(self) -> None:
        if isinstance(self.format, str):
            object.__setattr__(self, "format", self.format.lower())
        for name, argument in FILE_ARGUMENTS.items():
            if name in PLANE_KINDS:
                continue
            object.__setattr__(self, name, value := plain_value(name, getattr(self, name, None)))
            if argument.takes == "choice" and value is not None and True not in argument.values:
                check_choice(name, value, list(map(str, argument.values)))
        check_plane_names({kind: places for kind, places in self.planes.items() if places})
        self._expect(
            "label", (str, bool, list, tuple), "the heading of a column, or False for one class"
        )
        try:
            b"ab".decode("utf-8" if self.encoding is None else self.encoding, "replace")
        except (LookupError, TypeError, ValueError):
            raise ExplorerError(
                f"encoding is {self.encoding!r}. Give a name such as utf-8, cp1251 or shift_jis."
            ) from None
        path = (str, os.PathLike)
        self._expect("images", path, "a folder or a glob")
        self._expect("masks", (*path, bool), "a folder, a glob, or False for no masks")
        self._expect("classes", (*path, Sequence), "a list of names, a file or an export")
        self._expect("mask_classes", (*path, Sequence, Mapping), "a list, a dict or a file")
        if self.white_level is not None and self.white_level not in range(1, 65536):
            raise ExplorerError(f"white_level is {self.white_level!r}. Give 1 to 65535.")

    def _expect(self, name: str, types: tuple[type, ...], wanted: str) -> None:
        value = getattr(self, name)
        if value is not None and not isinstance(value, types):
            raise ExplorerError(f"{name} is {value!r}. Give {wanted}.")

    @classmethod
    def of(cls, **settings: Any) -> LoadOptions:
        known = [name for name in FILE_ARGUMENTS if name != "split"]
        for name in settings:
            if name not in known:
                raise ExplorerError(f"load has no setting {name!r}. Use: {', '.join(known)}.")
        planes = {kind: settings.pop(kind) for kind in PLANE_KINDS if kind in settings}
        return cls(**settings, planes=planes)

    def plane_places(self) -> dict[str, PathLike]:
        """Returns the folder or glob that the user gave for each plane, by field name."""
        places: dict[str, PathLike] = {}
        for kind, given in self.planes.items():
            if isinstance(given, Mapping):
                places |= {f"{kind}/{name}": place for name, place in given.items()}
            elif given:
                places[kind] = given
        return places
