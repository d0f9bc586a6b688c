"""Reads the ground truth of SceneFun3D and FunGraph3D, in the layout of the paper's release.

NAME.annotations.json    [{scene_id, annot_id, label, indices}], indices into the laser scan
NAME.relations.json      [{scene_id, first_node_annot_id, second_node_annot_id, description}]
all_labels.json, all_edges.json
scans/ID.ply             for SceneFun3D, ID_laser_scan.ply
SPLIT/ID/VIDEO/VIDEO_refined_transform.npy    SceneFun3D only: from the scan to the video
"""

import json
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import ConvexHull, QhullError
from scipy.spatial.transform import Rotation

from funscene.evaluation.ground_truth import GroundTruth
from funscene.ontology.categories import RELATION_RULES, match_category_names
from funscene.scene.errors import SceneError
from funscene.scene.geometry import OrientedBox
from funscene.scene.graph import FORMAT_VERSION, Edge, Node, SceneGraph

# The paper's evaluator counts a label as an element if each of its "/"-separated alternatives is
# one of these. "foucet" is a typo in the published labels.
ELEMENT_LABELS = {
    "button", "knob", "handle", "faucet", "foucet", "remote", "light switch", "switch panel",
    "electric outlet", "power strip",
}  # fmt: skip
REMOTE_CATEGORIES = {category for rule in RELATION_RULES["remote"] for category in rule.elements}


def find_benchmark_name(root: Path) -> str | None:
    """Return NAME if the directory `root` contains NAME.annotations.json, and otherwise None."""
    paths = sorted(root.glob("*.annotations.json"))
    return paths[0].name.partition(".")[0] if paths else None


def read_benchmark_ground_truth(root: Path, scene_id: str, video: str | None = None) -> GroundTruth:
    """Read the scene `scene_id` of the benchmark in the directory `root`.

    For SceneFun3D, the result is in the world frame of `video`, which may be None if the scene has
    only one. Raises SceneError if a file is missing or malformed.
    """
    try:
        return _parse_benchmark_scene(root, str(find_benchmark_name(root)), scene_id, video)
    except OSError as error:
        raise SceneError(f"Cannot read {error.filename}: {error.strerror}.") from error
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        raise SceneError(
            f"The ground truth in {root} does not match the published format: {error!r}"
        ) from error


def fit_principal_axes_box(points: np.ndarray) -> OrientedBox:
    """Return the bounding box of `points` (N, 3) along the PCA axes of their convex hull.

    This reproduces Open3D's oriented bounding box.
    """
    try:
        vertices = points[ConvexHull(points).vertices]
    except QhullError:  # the points are coplanar, or fewer than four
        vertices = points
    axes = np.linalg.eigh(np.cov(vertices.T, bias=True))[1]
    axes[:, 0] *= np.sign(np.linalg.det(axes))  # make the axes right-handed
    return OrientedBox.from_bounds(np.quantile(vertices @ axes, [0, 1], axis=0), axes)


def _parse_benchmark_scene(
    root: Path, benchmark_name: str, scene_id: str, video: str | None
) -> GroundTruth:
    annotations = _read_scene_rows(root / f"{benchmark_name}.annotations.json", scene_id)
    relations = _read_scene_rows(root / f"{benchmark_name}.relations.json", scene_id)
    if not annotations:
        raise SceneError(
            f"{benchmark_name} has no scene {scene_id!r}. Specify the scene with --id."
        )
    if benchmark_name == "SceneFun3D":
        transform = _load_scan_to_video_transform(root, scene_id, video)
        points = _read_ply_vertices(root / "scans" / f"{scene_id}_laser_scan.ply")
    else:
        transform = np.eye(4)
        points = _read_ply_vertices(root / "scans" / f"{scene_id}.ply")

    nodes = {
        annotation["annot_id"]: _create_node(
            annotation, points[annotation["indices"]] @ transform[:3, :3].T + transform[:3, 3]
        )
        for annotation in annotations
    }
    edges = [
        _create_edge(element, target, relation["description"])
        for relation in relations
        # A few relations refer to a missing node; the paper's evaluator skips them too.
        if (element := nodes.get(relation["first_node_annot_id"]))
        and (target := nodes.get(relation["second_node_annot_id"]))
    ]
    graph = SceneGraph(
        format_version=FORMAT_VERSION, up=(0, 0, 1), nodes=list(nodes.values()), edges=edges
    )
    return GroundTruth(
        graph,
        labels=_read_json(root / "all_labels.json"),
        relations=_read_json(root / "all_edges.json"),
    )


def _create_node(annotation: dict[str, Any], points: np.ndarray) -> Node:
    box = fit_principal_axes_box(points)
    is_element = {label.strip() for label in annotation["label"].split("/")} <= ELEMENT_LABELS
    return Node(
        id=annotation["annot_id"],
        kind="element" if is_element else "object",
        label=annotation["label"],
        center=box.center.tolist(),
        size=box.size.tolist(),
        rotation=Rotation.from_matrix(box.axes).as_quat().tolist(),
    )


def _create_edge(element: Node, target: Node, relation: str) -> Edge:
    """The benchmarks store no edge kind, so it is derived from the category of `element`."""
    is_remote = not REMOTE_CATEGORIES.isdisjoint(match_category_names(element.label, "element"))
    return Edge(
        element=element.id,
        object=target.id,
        relation=relation,
        kind="remote" if is_remote else "local",
        confidence=1,
    )


def _load_scan_to_video_transform(root: Path, scene_id: str, video: str | None) -> np.ndarray:
    """Return the (4, 4) transform from SceneFun3D's laser scan to the world frame of `video`."""
    paths_by_video = {
        path.parent.name: path for path in root.glob(f"*/{scene_id}/*/*_refined_transform.npy")
    }
    if video is None and len(paths_by_video) == 1:
        [video] = paths_by_video
    if video not in paths_by_video:
        available_videos = ", ".join(sorted(paths_by_video)) or "none"
        raise SceneError(
            f"Each video of {scene_id} has its own world frame. Pass --video with the video that "
            f"the scene was built from. Videos with a refined transform: {available_videos}."
        )
    return np.load(paths_by_video[video])


def _read_ply_vertices(path: Path) -> np.ndarray:
    from trimesh.exchange.ply import load_ply  # deferred: only the benchmarks need it

    with path.open("rb") as file:
        return load_ply(file, fix_texture=False)["vertices"]


def _read_scene_rows(path: Path, scene_id: str) -> list[dict[str, Any]]:
    return [row for row in _read_json(path) if str(row["scene_id"]) == scene_id]


def _read_json(path: Path) -> Any:
    """Parse `path` once for all scenes of a benchmark, and again if the file is modified."""
    return _read_json_cached(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=4)
def _read_json_cached(path: Path, _mtime_ns: int) -> Any:
    return json.loads(path.read_bytes())
