"""Backs up the data folder to a zip file, restores it, and replaces a damaged database."""

import contextlib
import os
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..errors import BadInput, StorageFailed, summarise
from ..settings import BACKED_UP, DATABASE, UNFINISHED_TRAINING
from .accounts import AccountStore
from .damage import damaged, find_damage
from .database import Database, copy_database
from .lock import lock_data_folder
from .rescue import RescueReport, rebuild

# This file exists while a restore is moving files into place.
UNFINISHED_MARKER = "unfinished-restore"
PRIVATE_MODE = 0o600
DATABASE_FILES = (DATABASE, f"{DATABASE}-wal", f"{DATABASE}-shm")
SKIPPED_FOLDERS = ("__pycache__", UNFINISHED_TRAINING)


def back_up(folder: Path, target: Path) -> None:
    """Writes a zip of the data folder to `target`. This is safe while a server runs."""
    _require_database(folder)
    if target.exists():
        raise BadInput(f"{target} exists already. Choose another name.")
    with _storage_errors(f"write {target}"), _scratch(target.parent) as scratch:
        copy_database(folder / DATABASE, scratch / DATABASE)
        fault = find_damage(scratch / DATABASE)
        if fault:
            raise damaged(f"No backup was made, because {folder / DATABASE}", fault)
        with (scratch / "zip").open("wb") as file:
            with zipfile.ZipFile(
                file, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False
            ) as archive:
                archive.write(scratch / DATABASE, DATABASE)
                for path in _files_to_back_up(folder):
                    archive.write(path, path.relative_to(folder))
            file.flush()
            os.fsync(file.fileno())
        (scratch / "zip").chmod(PRIVATE_MODE)
        (scratch / "zip").replace(target)


def restore(source: Path, folder: Path) -> Path | None:
    """Replaces the folder's data with a backup, and signs everyone out.

    Returns the folder that the previous data was moved to, or None if there was none.
    """
    with (
        lock_data_folder(folder),
        _storage_errors(f"restore {source}"),
        _scratch(folder) as scratch,
    ):
        _unpack(source, scratch)
        try:
            fault = find_damage(scratch / DATABASE)
            if fault:
                raise BadInput(
                    f"the database in {source} is damaged ({fault}). To save what can be read, "
                    "unzip it into an empty folder, and run `rescue` with that as --user-data-dir."
                )
            with contextlib.closing(Database(scratch / DATABASE)) as database:
                AccountStore(database).close_all_sessions()
        except StorageFailed as error:
            raise BadInput(
                str(error).replace(str(scratch / DATABASE), f"the database in {source}")
            ) from None
        return _swap_in(scratch, folder, (*DATABASE_FILES, *BACKED_UP), "replaced")


def rescue(
    folder: Path, locked_password: str, force: bool = False
) -> tuple[RescueReport, Path | None] | None:
    """Replaces a damaged database with all that can be read from it.

    Returns what was saved and lost, and the folder that the damaged file was moved to. Returns
    None if it finds no damage, unless forced. A lost password is replaced by `locked_password`.
    """
    _require_database(folder)
    with lock_data_folder(folder), _storage_errors(f"rescue {folder / DATABASE}"):
        if not force and not find_damage(folder / DATABASE):
            return None
        with _scratch(folder) as scratch:
            report = rebuild(folder / DATABASE, scratch / DATABASE, locked_password)
            return report, _swap_in(scratch, folder, DATABASE_FILES, "damaged")


def _require_database(folder: Path) -> None:
    if not (folder / DATABASE).exists():
        raise BadInput(f"{folder} holds no data of Inglenook's. Check --user-data-dir.")


def check_no_partial_restore(folder: Path) -> None:
    """Raises BadInput if a restore was interrupted.

    A half-restored folder might have no accounts, and would then let anyone in.
    """
    if (folder / UNFINISHED_MARKER).exists():
        raise BadInput(
            f"a restore into {folder} was cut off. Run restore again. If it was a rescue, move the "
            f"files of the folder damaged-… back, delete {UNFINISHED_MARKER}, and run rescue again."
        )


def _swap_in(new: Path, folder: Path, names: Sequence[str], label: str) -> Path | None:
    """Moves the current data aside and the new data in, and undoes the moves on an error.

    Returns the folder that the current data was moved to, if there was any.
    """
    aside = None
    moves: list[tuple[Path, Path]] = []
    present = [name for name in names if os.path.lexists(folder / name)]
    if present:
        aside = Path(tempfile.mkdtemp(prefix=time.strftime(f"{label}-%Y-%m-%d-"), dir=folder))
        moves += [(folder / name, aside / name) for name in present]
    moves += [(new / name, folder / name) for name in names if (new / name).exists()]
    was_intact = not (folder / UNFINISHED_MARKER).exists()
    moved = 0
    (folder / UNFINISHED_MARKER).touch()
    try:
        for source, target in moves:
            target.parent.mkdir(exist_ok=True)
            source.rename(target)
            moved += 1
    except OSError:
        for source, target in reversed(moves[:moved]):
            target.rename(source)
        if was_intact:
            (folder / UNFINISHED_MARKER).unlink()
        raise
    (folder / UNFINISHED_MARKER).unlink()
    return aside


def _files_to_back_up(folder: Path) -> Iterator[Path]:
    for name in BACKED_UP:
        yield from _files_under(folder / name)


def _files_under(path: Path, ancestors: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yields the files at or under a path. Links are followed, unless they form a loop."""
    if path.is_file():
        yield path
    elif path.is_dir() and path.name not in SKIPPED_FOLDERS and path.resolve() not in ancestors:
        for child in path.iterdir():
            yield from _files_under(child, (*ancestors, path.resolve()))


def _unpack(source: Path, scratch: Path) -> None:
    try:
        with zipfile.ZipFile(source) as archive:
            if DATABASE not in archive.namelist() or not archive.getinfo(DATABASE).file_size:
                raise zipfile.BadZipFile(f"it has no {DATABASE}")
            archive.extractall(scratch)  # it keeps every name inside that folder
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise BadInput(f"{source} is damaged, or is no backup ({summarise(error)}).") from None
    for path in scratch.iterdir():
        if path.is_file():
            path.chmod(PRIVATE_MODE)


@contextlib.contextmanager
def _scratch(parent: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=parent, prefix=".saving-") as name:
        yield Path(name)


@contextlib.contextmanager
def _storage_errors(action: str) -> Iterator[None]:
    """Turns an OSError into a StorageFailed that names the action."""
    try:
        yield
    except OSError as error:
        raise StorageFailed(f"cannot {action}: {error.strerror}.") from error
