"""Finds the captures under a directory, and assigns each a unique scene name."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from funscene.capture.reader_registry import MAX_SEARCH_DEPTH, load_readers
from funscene.capture.readers import arkitscenes, colmap, ros, scannet_sens
from funscene.capture.tree import Folder, compute_natural_sort_key
from funscene.memory.cache import compute_content_key
from funscene.memory.scene_directory import SCENE_MARKER_FILE
from funscene.scene.errors import CaptureError, RequestError
from funscene.scene.progress import Progress

# Includes archive formats that a build cannot read, so that they are reported and not ignored.
SINGLE_FILE_CAPTURE_PATTERN = re.compile(
    r"\.(zip|r3d|sens|(bag|mcap|db3)(\.zstd)?|tar(\.gz)?|tgz|7z|rar)$", re.I
)


def find_captures(root: Path, output_directory: Path, progress: Progress) -> dict[str, Path]:
    """Return the path of each capture under `root`, keyed by scene name.

    `root` and `output_directory` must be absolute. `output_directory` is not searched, and must
    not be inside a capture. Subdirectories of `root` without a capture are reported to `progress`.
    """
    if not root.is_dir():
        raise CaptureError(f"{root} is not a directory. For one capture, use: funscene build")
    layouts = dict(_walk_captures(root, output_directory, ancestors=()))
    if not layouts:
        raise CaptureError(f"{root} contains no capture. For details, run: funscene check CAPTURE")
    for path in (root, *layouts):
        if output_directory == path or (path in layouts and output_directory.is_relative_to(path)):
            raise RequestError(
                f"Cannot write scenes into the input directory {path}. Choose another with -o."
            )
    if root not in layouts:
        names_with_captures = {path.relative_to(root).parts[0] for path in layouts}
        for path in _list_visible_entries(root):
            is_output = output_directory.is_relative_to(path)
            if path.is_dir() and path.name not in names_with_captures and not is_output:
                progress.report_message(f"No capture was found in {path}.")
    return _assign_unique_names(layouts, root)


def _assign_unique_names(layouts: dict[Path, str | None], root: Path) -> dict[str, Path]:
    """Name each capture in `layouts`. Colliding names get a hash of the path as a suffix."""
    sibling_counts = Counter(path.parent for path in layouts)
    names = {
        path: _derive_scene_name(path, root, layout, sibling_counts[path.parent])
        for path, layout in layouts.items()
    }
    # Some file systems are case-insensitive.
    name_counts = Counter(name.casefold() for name in names.values())
    captures = {}
    for path, name in names.items():
        if name_counts[name.casefold()] > 1:
            name += f"-{compute_content_key(path.relative_to(root).parts)[:8]}"
        captures[name] = path
    return captures


def _list_visible_entries(directory: Path) -> list[Path]:
    # `Folder` is case-insensitive, so its listing would drop names that differ only in case.
    entries = (path for path in directory.iterdir() if not path.name.startswith((".", "__MACOSX")))
    return sorted(entries, key=lambda path: (compute_natural_sort_key(path.name), path.name))


def _walk_captures(
    path: Path, output_directory: Path, ancestors: tuple[Path, ...]
) -> Iterator[tuple[Path, str | None]]:
    """Yield each capture's path, with its layout name if it is a readable directory.

    `ancestors` holds the resolved parent directories, to limit the depth and detect symlink cycles.
    """
    if not path.is_dir():
        if SINGLE_FILE_CAPTURE_PATTERN.search(path.name):
            yield path, None
        return
    if len(ancestors) > MAX_SEARCH_DEPTH or path.resolve() in ancestors:
        return
    if ancestors and path == output_directory:
        return
    directory = Folder(str(path), path)
    try:
        if (path / SCENE_MARKER_FILE).exists():
            return
        layout = next(
            (reader.LAYOUT for reader in load_readers() if reader.recognises(directory)), None
        )
        entries = _list_visible_entries(path)
    except OSError:
        yield path, None  # Its build reports the error.
        return
    if layout and not _has_multiple_captures(directory, layout, is_root=not ancestors):
        yield path, layout
        return
    for entry in entries:
        yield from _walk_captures(entry, output_directory, (*ancestors, path.resolve()))


def _has_multiple_captures(directory: Folder, layout: str, is_root: bool) -> bool:
    """Return whether its bags or .sens files are separate captures, not parts of one."""
    if layout == scannet_sens.LAYOUT:
        return is_root or len(directory.files(r".*\.sens")) > 1
    if layout != ros.LAYOUT or directory.find_file("metadata.yaml"):
        return False
    recording_names = {
        file.stem.rpartition("_")[0] or file.stem for file in directory.files(ros.BAG_PATTERN)
    }
    return is_root or len(recording_names) > 1


def _derive_scene_name(path: Path, root: Path, layout: str | None, sibling_count: int) -> str:
    # SceneFun3D and FunGraph3D scenes get the names that `funscene eval` expects.
    if layout == arkitscenes.LAYOUT and (path.parent.name + path.name).isdecimal():
        return f"{path.parent.name}_{path.name}"
    if layout == colmap.LAYOUT and re.fullmatch(r"video\d+", path.name):
        return path.parent.name if sibling_count == 1 else f"{path.parent.name}_{path.name}"
    name = "_".join(path.relative_to(root).parts) or root.name
    return name if layout else SINGLE_FILE_CAPTURE_PATTERN.sub("", name)
