"""File operations that leave a consistent state if the process is killed or power is lost."""

import os
import shutil
from pathlib import Path


def remove_path(path: Path) -> None:
    """Delete the file, directory tree or symlink at `path`, if any. Symlinks are not followed."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_atomically(path: Path, text: str) -> None:
    """Write `text` to a temporary file as UTF-8, fsync it, and rename it to `path`."""
    temporary_path = path.with_name(f".{path.name}.new")
    remove_path(temporary_path)
    with temporary_path.open("x", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    temporary_path.replace(path)


def fsync_directory_tree(directory: Path) -> None:
    """Flush every file under `directory` to disk.

    Call it before renaming `directory`: otherwise a power loss can persist the rename without the
    file contents.
    """
    for path in directory.rglob("*"):
        if path.is_file():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
