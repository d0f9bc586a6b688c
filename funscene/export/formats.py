"""`export`, which selects a format and calls its writer. docs/exports.md describes each format.

Imports are deferred: `funscene --help` imports this module, and each format has its own libraries.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from funscene.scene.errors import RequestError
from funscene.scene.progress import Progress

if TYPE_CHECKING:
    from funscene.api import Scene
    from funscene.capture.capture import Capture

SUFFIXES: dict[str, tuple[str, ...]] = {
    "html": (".html", ".htm"),
    "gltf": (".glb", ".gltf"),
    "cloud": (".ply", ".pcd"),
    "mesh": (".ply",),
    "graphml": (".graphml",),
    "dsg": (".json", ".sparkdsg"),
    "csv": (".csv",),
    "paper": (".json",),
    "rosbag": (),  # A directory.
}


def export(
    scene: Scene,
    path: str | Path,
    format: str | None = None,
    frame: str | None = None,
    *,
    capture: str | Path | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> list[Path]:
    """Write `scene` to `path`, and return the written paths. `csv` and `cloud` write two files.

    `format` is a key of `SUFFIXES`, and by default follows from the suffix of `path`. Positions are
    metres in the stored frame named `frame`, by default the capture's. Only `mesh` takes `capture`,
    from which the scene was built. `force` allows replacing existing files.
    """
    from funscene.export.destination import stage_output_files
    from funscene.export.export_data import ExportData

    path = Path(path).expanduser()
    format = _resolve_format(path, format, has_capture=capture is not None)
    snapshot = scene.store.snapshot
    data = ExportData(snapshot, snapshot.get_transform(frame))
    paths = [path]
    if format == "csv":
        paths.append(path.with_name(f"{path.stem}.edges{path.suffix}"))
    elif format == "cloud":
        paths.append(path.with_name(f"{path.name}.csv"))
    with stage_output_files(paths, scene.path, force, is_bag=format == "rosbag") as staged_paths:
        staged_path = staged_paths[0]
        match format:
            case "html":
                from funscene.export.html import write_html

                write_html(scene, data.transform, staged_path)
            case "gltf":
                from funscene.export.gltf import write_gltf

                write_gltf(data, staged_path)
            case "cloud":
                from funscene.export.cloud import write_labeled_cloud

                write_labeled_cloud(data, staged_path, legend_path=staged_paths[1])
            case "mesh":
                from funscene.export.mesh import write_mesh

                assert capture is not None
                source = _open_capture_with_build_options(scene, Path(capture).expanduser())
                write_mesh(data, source, staged_path, progress or Progress())
            case "graphml":
                from funscene.export.graphml import write_graphml

                write_graphml(data, staged_path)
            case "dsg":
                from funscene.export.dsg import write_dsg

                write_dsg(data, staged_path)
            case "csv":
                from funscene.export.tables import write_tables

                write_tables(data, staged_path, edges_path=staged_paths[1])
            case "paper":
                from funscene.export.paper import write_paper_list

                write_paper_list(data, staged_path)
            case "rosbag":
                from funscene.export.ros import write_bag

                write_bag(staged_path, snapshot.graph, data.transform)
    return paths


def _open_capture_with_build_options(scene: Scene, capture_path: Path) -> Capture:
    """Apply the capture overrides that the build used, which its `survey` span records."""
    from funscene.capture.reader_registry import open_capture
    from funscene.memory.scene_directory import TRACE_FILE
    from funscene.scene.settings import resolve_settings

    spans = scene.trace() if (scene.path / TRACE_FILE).exists() else []
    overrides = next((span.input for span in spans if span.name == "survey"), None) or {}
    return open_capture(capture_path, resolve_settings(inherit=False, **overrides).capture_options)


def _resolve_format(path: Path, format: str | None, has_capture: bool) -> str:
    suffix = path.suffix.lower()
    if format is None:
        candidates = [name for name, suffixes in SUFFIXES.items() if suffix in suffixes]
        if suffix == ".ply":
            candidates = ["mesh" if has_capture else "cloud"]
        if len(candidates) != 1:
            raise RequestError(
                f"Cannot infer the format from the name {path}. "
                f"Add --format with one of: {', '.join(candidates or SUFFIXES)}."
            )
        (format,) = candidates
    if format not in SUFFIXES:
        raise RequestError(f"There is no format {format!r}, only: {', '.join(SUFFIXES)}.")
    if SUFFIXES[format] and suffix not in SUFFIXES[format]:
        raise RequestError(
            f"The format {format} requires a name that ends in {' or '.join(SUFFIXES[format])}."
        )
    if format == "mesh" and not has_capture:
        raise RequestError("A mesh is fused from the scan's frames. Add --capture CAPTURE.")
    if format != "mesh" and has_capture:
        raise RequestError(f"Only a mesh takes --capture. Omit it for {format}.")
    return format
