"""Atomic writing that never replaces a file unasked."""

from __future__ import annotations

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from explorer.errors import ExplorerError


class AlreadyExistsError(ExplorerError):
    """The target is there already; the app turns this into a question."""


def refuse_existing(path: Path, overwrite: bool) -> None:
    if os.path.lexists(path) and not overwrite:
        raise AlreadyExistsError(
            f"{path} exists already. Choose another name, or replace it with overwrite=True "
            "(--overwrite on the command line)."
        )


def sibling_draft(path: Path) -> Path:
    """A hidden, unused name beside `path`, from which a rename is atomic."""
    return path.with_name(f".draft-{secrets.token_hex(6)}{path.suffix}")


@contextmanager
def atomic_path(path: str | os.PathLike[str], *, overwrite: bool = False) -> Iterator[Path]:
    """Yields a path to write to, which takes the place of `path` only if the block succeeds."""
    target = Path(path).expanduser()
    if target.is_dir():
        raise ExplorerError(f"{target} is a folder. Give the name of a file to write.")
    refuse_existing(target, overwrite)
    draft = sibling_draft(target)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        refuse_existing(target, overwrite)
        os.replace(draft, target)
    except OSError as error:
        raise ExplorerError(
            f"Cannot write {target}: {error.strerror or error}. Choose another place."
        ) from error
    finally:
        if os.path.lexists(draft):
            draft.unlink()
