"""A read-only virtual filesystem over a directory or a ZIP archive. Lookups ignore case."""

import os
import re
import shutil
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import IO

from funscene.scene.errors import CaptureError, FrameError

MAX_READ_BYTES = 2**29  # of a file that is read into memory
INITIAL_READ_BYTES = 2**22
MAX_UNCOMPRESSED_BYTES = 500 * 2**30  # of an archive
MAX_ARCHIVE_MEMBERS = 1_000_000
# Applies only to members over MAX_READ_BYTES: a blank image exceeds it, but a recording does not.
MAX_COMPRESSION_RATIO = 200
UNSUPPORTED_ARCHIVE_SUFFIXES = {".tar", ".tgz", ".gz", ".7z", ".rar"}
# The exceptions that parsing a damaged file can raise, in funscene or in a library.
PARSE_ERRORS = (
    ValueError, LookupError, TypeError, AttributeError, ArithmeticError, EOFError, OSError,
    RuntimeError, SyntaxError, struct.error, zlib.error, zipfile.BadZipFile,
)  # fmt: skip


@dataclass(eq=False)
class File:
    """A file on disk, in an archive or in memory."""

    name: str
    place: str  # the display path, for error messages
    open: Callable[[], IO[bytes]]
    path: Path | None = None  # None unless the file is on disk

    @property
    def stem(self) -> str:
        """The name without its last suffix."""
        return self.name.rpartition(".")[0] or self.name

    @property
    def suffix(self) -> str:
        """The last suffix in lower case, with its dot."""
        return self.name[len(self.stem) :].lower()

    @contextmanager
    def wrap_parse_errors(self, expected_format: str) -> Iterator[None]:
        """Re-raise `PARSE_ERRORS` as a `FrameError` that names this file and `expected_format`."""
        try:
            yield
        except PARSE_ERRORS as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
            raise FrameError(
                f"{self.place} is unreadable as {expected_format} ({cause})"
            ) from error

    def read_bytes(self) -> bytes:
        """Return the contents. Raises `FrameError` if they exceed `MAX_READ_BYTES`."""
        with self.wrap_parse_errors("a file"), self.open() as stream:
            # `read(n)` allocates n bytes, so request the limit only if the file is large.
            data = stream.read(INITIAL_READ_BYTES)
            if len(data) == INITIAL_READ_BYTES:
                data += stream.read(MAX_READ_BYTES)
        if len(data) > MAX_READ_BYTES:
            raise FrameError(f"{self.place} is larger than the limit of {MAX_READ_BYTES >> 20} MB")
        return data

    @cached_property
    def disk_path(self) -> Path:
        """A path for random access, as to a video or a bag.

        An archive member is extracted, alone, to a temporary file that lives as long as `self`.
        """
        if self.path:
            return self.path
        safe_suffix = re.sub(r"[^.\w]", "", self.suffix)
        extracted_path = Path(self._temporary_directory.name, f"unpacked{safe_suffix}")
        with (
            self.wrap_parse_errors("part of an archive"),
            self.open() as source,
            extracted_path.open("wb") as destination,
        ):
            shutil.copyfileobj(source, destination)
        return extracted_path

    def create_symlink(self, name: str) -> Path:
        """Return a temporary symbolic link called `name` to `disk_path`."""
        link_path = Path(self._temporary_directory.name, name)
        link_path.symlink_to(self.disk_path.absolute())
        return link_path

    def read_range(self, offset: int, length: int) -> bytes:
        """Return up to `length` bytes from `offset`, and at most `MAX_READ_BYTES`."""
        with self.disk_path.open("rb") as stream:
            stream.seek(offset)
            return stream.read(min(length, MAX_READ_BYTES))

    @cached_property
    def _temporary_directory(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="funscene-", ignore_cleanup_errors=True)


@dataclass(eq=False)
class Folder:
    """A directory on disk or in an archive. Hidden entries and `__MACOSX` are omitted.

    Relative paths may contain `..`, and either `/` or a backslash as the separator.
    """

    place: str  # the display path, for error messages
    path: Path | None = None  # None unless the directory is on disk
    above: Folder | None = None  # the parent, if this directory was listed from it
    # By lower-case name; None until a directory on disk is first listed.
    entries: dict[str, File | Folder] | None = field(default=None, repr=False)

    @property
    def name(self) -> str:
        """The last component of the resolved path."""
        return (self.path.resolve() if self.path else PurePosixPath(self.place)).name

    @cached_property
    def parent(self) -> Folder:
        """The parent directory. For the root of an archive, it is an empty directory."""
        if self.above:
            return self.above
        if self.path is None:
            return Folder(self.place, entries={})
        parent_path = self.path.resolve().parent
        return Folder(str(parent_path), parent_path)

    def find_file(self, *relative_paths: str) -> File | None:
        """Return the first of `relative_paths` that is a file, or None."""
        entries = map(self._resolve_path, relative_paths)
        return next((entry for entry in entries if isinstance(entry, File)), None)

    def folder(self, *relative_paths: str) -> Folder | None:
        """Return the first of `relative_paths` that is a directory, or None."""
        entries = map(self._resolve_path, relative_paths)
        return next((entry for entry in entries if isinstance(entry, Folder)), None)

    def need_file(self, *relative_paths: str) -> File:
        """Return the first of `relative_paths` that is a file, or raise `FrameError`."""
        if file := self.find_file(*relative_paths):
            return file
        raise FrameError(f"{self.place} has no {' or '.join(relative_paths)}")

    def need_folder(self, *relative_paths: str) -> Folder:
        """Return the first of `relative_paths` that is a directory, or raise `FrameError`."""
        if directory := self.folder(*relative_paths):
            return directory
        raise FrameError(f"{self.place} has no {' or '.join(relative_paths)} directory")

    def files(self, pattern: str = ".*") -> list[File]:
        """Return the files whose names fully match the regex `pattern`, in natural sort order."""
        return sorted(
            self._iter_files(pattern), key=lambda file: compute_natural_sort_key(file.name)
        )

    def has_file(self, pattern: str) -> bool:
        """Return whether the name of any file fully matches the regex `pattern`."""
        return any(self._iter_files(pattern))

    def list_subdirectories(self) -> list[Folder]:
        """Return the immediate subdirectories, in natural sort order."""
        directories = (entry for entry in self._get_entries().values() if isinstance(entry, Folder))
        return sorted(directories, key=lambda directory: compute_natural_sort_key(directory.place))

    def _iter_files(self, pattern: str) -> Iterator[File]:
        regex = re.compile(pattern, re.IGNORECASE)
        for entry in self._get_entries().values():
            if isinstance(entry, File) and regex.fullmatch(entry.name):
                yield entry

    def _get_entries(self) -> dict[str, File | Folder]:
        if self.entries is None:
            assert self.path is not None
            self.entries = {}
            for entry in sorted(os.scandir(self.path), key=lambda entry: entry.name):
                if _is_ignored(entry.name):
                    continue
                if entry.is_dir():
                    self.entries[entry.name.lower()] = Folder(entry.path, Path(entry.path), self)
                elif entry.is_file():
                    self.entries[entry.name.lower()] = create_disk_file(Path(entry.path))
        return self.entries

    def _resolve_path(self, relative_path: str) -> File | Folder | None:
        entry: File | Folder | None = self
        for component in _split_path(relative_path.lower()):
            if not isinstance(entry, Folder):
                return None
            entry = entry.parent if component == ".." else entry._get_entries().get(component)
        return entry


def compute_natural_sort_key(name: str) -> tuple[str | float, ...]:
    """Split `name` into lower-case text and numbers.

    The keys of "frame_7" and "FRAME_007" are equal, and that of "9.5" sorts before "10.25".
    """
    parts = re.split(r"([0-9]+(?:\.[0-9]+)?)", name.lower())
    return tuple(
        (float(part) if "." in part else int(part)) if index % 2 else part
        for index, part in enumerate(parts)
    )


def create_disk_file(path: Path) -> File:
    """Wrap the file at `path` without opening it."""
    return File(path.name, str(path), lambda: path.open("rb"), path)


def open_tree(path: Path) -> Folder:
    """Open the directory or ZIP archive at `path`.

    Any other file, such as a bag, becomes a virtual directory that contains only that file.
    """
    if path.is_dir():
        return Folder(str(path), path)
    if not path.is_file():
        raise CaptureError(f"The capture {path} does not exist. Check the path.")
    with path.open("rb") as stream:
        magic_bytes = stream.read(4)
    if magic_bytes.startswith(b"PK") or path.suffix.lower() in (".zip", ".r3d"):
        return _open_zip_archive(path)
    if UNSUPPORTED_ARCHIVE_SUFFIXES & {suffix.lower() for suffix in path.suffixes}:
        raise CaptureError(f"{path} is an archive without random access. Unpack it first.")
    return Folder(str(path), entries={path.name.lower(): create_disk_file(path)})


def _open_zip_archive(path: Path) -> Folder:
    """Index the members. None is extracted under its own name, which prevents path traversal."""
    try:
        archive = zipfile.ZipFile(path)
    except PARSE_ERRORS as error:
        raise CaptureError(
            f"{path} is truncated or damaged: it is not a valid ZIP archive. "
            "Copy or share it again."
        ) from error
    members = [member for member in archive.infolist() if not member.filename.endswith("/")]
    total_bytes = sum(member.file_size for member in members)
    if len(members) > MAX_ARCHIVE_MEMBERS or total_bytes > MAX_UNCOMPRESSED_BYTES:
        raise CaptureError(
            f"{path} is over the limit of {MAX_ARCHIVE_MEMBERS:,} files or "
            f"{MAX_UNCOMPRESSED_BYTES >> 30} GB uncompressed."
        )
    root = Folder(str(path), entries={})
    for member in members:
        components = _split_path(member.filename) or ["."]
        if member.file_size > max(MAX_READ_BYTES, MAX_COMPRESSION_RATIO * member.compress_size):
            raise CaptureError(
                f"{components[-1]} in {path} has a compression ratio over the limit of "
                f"{MAX_COMPRESSION_RATIO}."
            )
        if member.flag_bits & 1:  # the encryption flag
            raise CaptureError(f"{path} needs a password. Unpack it first.")
        if not any(map(_is_ignored, components)):
            _insert_file(root, components, partial(archive.open, member))
    return root


def _insert_file(root: Folder, components: list[str], open_file: Callable[[], IO[bytes]]) -> None:
    """Add a file at the path `components`, unless one of its parents is already a file."""
    *parent_names, file_name = components
    directory = root
    for name in parent_names:
        subdirectory = Folder(f"{directory.place}/{name}", None, directory, {})
        entry = directory._get_entries().setdefault(name.lower(), subdirectory)
        if not isinstance(entry, Folder):
            return
        directory = entry
    file = File(file_name, f"{directory.place}/{file_name}", open_file)
    directory._get_entries()[file_name.lower()] = file


def _split_path(path: str) -> list[str]:
    return [component for component in re.split(r"[/\\]", path) if component not in ("", ".")]


def _is_ignored(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"
