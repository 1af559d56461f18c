"""Atomic writing that never replaces a file unasked."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from explorer.base.errors import ExplorerError

PathLike = str | os.PathLike[str]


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


def _unwritable(target: Path, error: OSError) -> ExplorerError:
    return ExplorerError(f"Cannot write {target}: {error.strerror or error}. Choose another place.")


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
        raise _unwritable(target, error) from error
    finally:
        if os.path.lexists(draft):
            draft.unlink()


@contextmanager
def atomic_folder(target: Path, *, overwrite: bool = False) -> Iterator[Path]:
    """The same for a folder. If nothing is put in it, `target` stays as it is."""
    target = target.resolve()
    if target.exists() and not target.is_dir():
        raise ExplorerError(f"{target} is a file. Move it, or choose another name.")
    if target.is_dir() and any(target.iterdir()):
        refuse_existing(target, overwrite)
    draft, replaced = sibling_draft(target), sibling_draft(target)
    try:
        draft.mkdir(parents=True)
        yield draft
        if any(draft.iterdir()):
            if target.exists():
                target.rename(replaced)
            draft.rename(target)
            shutil.rmtree(replaced, ignore_errors=True)
    except OSError as error:
        raise _unwritable(target, error) from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)
