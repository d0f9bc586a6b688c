"""Copying of the crops, point cloud and trace that accompany an imported graph file."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from funscene.memory.point_cloud import POINT_DTYPE, read_cloud
from funscene.memory.scene_directory import (
    CLOUD_FILE,
    CROPS_DIRECTORY,
    MODEL_INPUT_PREFIX,
    TRACE_FILE,
)
from funscene.memory.trace import TraceSpan, read_trace
from funscene.scene.graph import SceneGraph


@dataclass(frozen=True)
class ImportSource:
    """The graph file that `import_graph` reads, and how it is imported."""

    graph_path: Path
    relate: bool  # Whether to infer edges, in addition to keeping the provided ones.
    was_built: bool  # Whether its nodes have views, so that its sibling files belong to it.

    def find_sibling_file(self, name: str) -> Path | None:
        """Return the regular file `name` in the graph's directory, or None unless `was_built`."""
        path = self.graph_path.parent / name
        return path if self.was_built and path.is_file() and not path.is_symlink() else None

    def read_source_trace(self) -> list[TraceSpan]:
        """Return the spans of the build that produced the graph, or [] if it has no trace."""
        return read_trace(path) if (path := self.find_sibling_file(TRACE_FILE)) else []


def copy_source_artifacts(
    source: ImportSource, graph: SceneGraph, staging_directory: Path
) -> np.ndarray:
    """Copy the crops and the point cloud of `source` into `staging_directory`.

    Only files of the source's own directory are copied: symlinks and the directory part of a
    view's `crop` are not followed. Each `crop` in `graph` is set to its copy, or to None. Returns
    the point cloud as a (N,) POINT_DTYPE array, which is empty if the source has none.
    """
    source_crops = source.graph_path.parent.resolve() / CROPS_DIRECTORY

    def copy_crop(path: Path) -> None:
        (staging_directory / CROPS_DIRECTORY).mkdir(exist_ok=True)
        shutil.copyfile(path, staging_directory / CROPS_DIRECTORY / path.name)

    for view in (view for node in graph.nodes for view in node.views or []):
        file_name = Path(view.crop or "").name
        path = source_crops / file_name
        if file_name.endswith(".jpg") and path.is_file() and path.resolve() == path:
            copy_crop(path)
            view.crop = f"{CROPS_DIRECTORY}/{file_name}"
        else:
            view.crop = None
    if source.find_sibling_file(TRACE_FILE):
        # The trace refers to the images that were sent to a vision model.
        for path in source_crops.glob(f"{MODEL_INPUT_PREFIX}*.jpg"):
            if path.resolve() == path:
                copy_crop(path)
    if (cloud_path := source.find_sibling_file(CLOUD_FILE)) is None:
        return np.zeros(0, POINT_DTYPE)
    shutil.copyfile(cloud_path, staging_directory / CLOUD_FILE)
    return read_cloud(cloud_path)
