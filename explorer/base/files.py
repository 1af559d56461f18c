"""Atomic writing that never replaces a file unasked."""

from __future__ import annotations

import os
import platform
import re
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from explorer.base.errors import ExplorerError

PathLike = str | os.PathLike[str]


class AlreadyExistsError(ExplorerError):
    """The target is there already; the app turns this into a question."""


def local_path(path: PathLike) -> Path:
    """Returns a path to write to, and refuses a URL, which `Path` would take for a folder."""
    if re.match(r"[A-Za-z][A-Za-z0-9+.-]+:/", os.fspath(path)):
        raise ExplorerError(
            f"{os.fspath(path)} is a URL, and only local files can be written safely. Write to a "
            "local folder, and copy that there."
        )
    return Path(path).expanduser()


def refuse_existing(path: Path, overwrite: bool) -> None:
    if os.path.lexists(path) and not overwrite:
        raise AlreadyExistsError(
            f"{path} exists already. Choose another name, or replace it with overwrite=True "
            "(--overwrite on the command line)."
        )


def _host() -> str:
    return f"{zlib.crc32(platform.node().encode()):08x}"


def temporary_sibling(path: Path) -> Path:
    """Returns a hidden, unused name beside `path`, from which a rename is atomic.

    The name holds this process's id. What processes that have ended left there is removed.
    """
    for temporary in path.parent.glob(f".draft-{_host()}-*"):
        process = temporary.name.split("-")[2]
        if process.isdecimal() and not psutil.pid_exists(int(process)):
            shutil.rmtree(temporary, ignore_errors=True)
            with suppress(OSError):
                temporary.unlink()
    return path.with_name(f".draft-{_host()}-{os.getpid()}-{secrets.token_hex(4)}{path.suffix}")


def _unwritable(target: Path, error: OSError) -> ExplorerError:
    return ExplorerError(f"Cannot write {target}: {error.strerror or error}. Choose another place.")


@contextmanager
def atomic_path(path: str | os.PathLike[str], *, overwrite: bool = False) -> Iterator[Path]:
    """Yields a path to write to, which takes the place of `path` only if the block succeeds."""
    target = local_path(path)
    if target.is_dir():
        raise ExplorerError(f"{target} is a folder. Give the name of a file to write.")
    refuse_existing(target, overwrite)
    temporary = temporary_sibling(target)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        refuse_existing(target, overwrite)
        os.replace(temporary, target)
    except OSError as error:
        raise _unwritable(target, error) from error
    finally:
        if os.path.lexists(temporary):
            temporary.unlink()


@contextmanager
def atomic_folder(target: Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Like `atomic_path`, for a folder. If nothing is put in it, `target` stays as it is."""
    target = local_path(target).resolve()
    if target.exists() and not target.is_dir():
        raise ExplorerError(f"{target} is a file. Move it, or choose another name.")
    if target.is_dir() and any(target.iterdir()):
        refuse_existing(target, overwrite)
    temporary = temporary_sibling(target)
    # Between the two renames this is the only copy, so its name must not look temporary.
    replaced = temporary.with_name(temporary.name.replace("draft", "replaced", 1))
    try:
        temporary.mkdir(parents=True)
        yield temporary
        if any(temporary.iterdir()):
            if target.exists():
                target.rename(replaced)
            temporary.rename(target)
            shutil.rmtree(replaced, ignore_errors=True)
    except OSError as error:
        raise _unwritable(target, error) from error
    finally:
        shutil.rmtree(temporary, ignore_errors=True)
