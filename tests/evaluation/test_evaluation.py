"""Known-answer tests of the strict metric, the paper's metric and the ground-truth readers."""

import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from funscene.evaluation.evaluate import evaluate_scenes
from funscene.evaluation.ground_truth import GroundTruth
from funscene.evaluation.matching import compute_iou_3d
from funscene.evaluation.metric_accumulator import MetricAccumulator
from funscene.evaluation.paper_metric import accumulate_paper_metrics, summarize_paper_metrics
from funscene.evaluation.strict_metric import compute_calibration
from funscene.scene.errors import SceneError
from funscene.scene.geometry import OrientedBox
from funscene.scene.graph import Edge, Node, SceneGraph
from tests.support.processes import run_cli

CUBE_SIZE_M = {"element": 0.1, "object": 0.6}


def create_graph(nodes, edges):
    """Create a graph of cubes on the x axis.

    `nodes` are (id, kind, label, x), and `edges` are (element, object, relation, kind, confidence).
    """
    return SceneGraph(
        format_version=1,
        up=(0, 0, 1),
        nodes=[
            Node(id=node_id, kind=kind, label=label, center=(x, 0, 0), size=[CUBE_SIZE_M[kind]] * 3)
            for node_id, kind, label, x in nodes
        ],
        edges=[
            Edge(
                element=element, object=target, relation=relation, kind=kind, confidence=confidence
            )
            for element, target, relation, kind, confidence in edges
        ],
    )


TRUE_GRAPH = create_graph(
    nodes=[
        ("handle_1", "element", "handle", 0),
        ("handle_2", "element", "handle", 0.12),
        ("switch", "element", "light switch", 3),
        ("door", "object", "door", 0),
        ("lamp", "object", "lamp", 5),
    ],
    edges=[
        ("handle_1", "door", "pull", "local", 1),
        ("handle_2", "door", "pull", "local", 1),
        ("switch", "lamp", "press", "remote", 1),
    ],
)
PREDICTED_GRAPH = create_graph(
    nodes=[
        ("n1", "element", "handle", 0.05),  # between the two true handles
        ("n2", "element", "handle", 9),  # a false positive
        ("n3", "element", "switch", 3.08),  # 8 cm from the true switch
        ("n4", "object", "door", 0),
        ("n5", "object", "ceiling light", 5),
    ],
    edges=[
        ("n1", "n4", "pull", "local", 0.9),
        ("n2", "n4", "pull", "local", 0.9),
        ("n3", "n5", "push", "remote", 0.3),
    ],
)

# A mock embedding on the unit circle, so that similarity ranks follow from the angles.
EMBEDDING_DEGREES = (
    {"handle": 0, "door": 40, "lamp": 80, "light switch": 120, "switch": 121, "ceiling light": 160}
    | {f"other {index}": 150 + index for index in range(3)}
    | {"pull": 0, "push": 1, "press": 90}
    | {f"verb {index}": 2 + index for index in range(5)}
)


def encode_texts(texts):
    angles = np.radians([EMBEDDING_DEGREES[text] for text in texts])
    return np.c_[np.cos(angles), np.sin(angles)]


def compute_paper_metrics(graph):
    truth = GroundTruth(
        TRUE_GRAPH,
        labels=["handle", "door", "lamp", "light switch", "other 0", "other 1", "other 2"],
        relations=["pull", "press", *(f"verb {index}" for index in range(5))],
    )
    accumulator = MetricAccumulator()
    accumulate_paper_metrics(accumulator, graph, truth, encode_texts, encode_texts)
    return summarize_paper_metrics(accumulator)


def get_counts(row):
    """Return the ground-truth, predicted and true-positive counts of a row of the report."""
    return row["true"], row["found"], row["right"]


def write_ply(path, points):
    properties = "".join(f"property double {axis}\n" for axis in "xyz")
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(points)}\n{properties}"
    path.write_bytes(f"{header}end_header\n".encode() + points.tobytes())


@pytest.fixture
def prediction_path(tmp_path):
    path = tmp_path / "prediction.json"
    path.write_text(PREDICTED_GRAPH.to_json())
    return path


@pytest.fixture
def truth_path(tmp_path):
    path = tmp_path / "truth.json"
    path.write_text(TRUE_GRAPH.to_json())
    return path


@pytest.fixture(params=["SceneFun3D", "FunGraph3D"])
def benchmark_directory(request, tmp_path):
    """`TRUE_GRAPH` as scene 42 of a benchmark, in the published layout."""
    benchmark_name = request.param
    directory = tmp_path / "benchmark"
    (directory / "scans").mkdir(parents=True)
    scan_to_video = np.eye(4)
    scan_name = "42.ply"
    if benchmark_name == "SceneFun3D":
        scan_to_video[:3, :3] = Rotation.from_euler("z", 1).as_matrix()
        scan_to_video[:3, 3] = (4, 5, -300)
        scan_name = "42_laser_scan.ply"
        (directory / "dev/42/7").mkdir(parents=True)
        np.save(directory / "dev/42/7/7_refined_transform.npy", scan_to_video)
    # Unequal sides make the principal axes unique.
    corners = np.vstack([node.to_box().compute_corners() for node in TRUE_GRAPH.nodes])
    corners *= [1, 0.98, 0.96]
    scan_points = (corners - scan_to_video[:3, 3]) @ scan_to_video[:3, :3]
    write_ply(directory / "scans" / scan_name, scan_points)

    triplets = [(edge.element, edge.object, edge.relation) for edge in TRUE_GRAPH.edges]
    triplets.append(("missing_node", "door", "pull"))
    contents_by_stem = {
        f"{benchmark_name}.annotations": [
            {
                "scene_id": "42",
                "annot_id": node.id,
                "label": node.label,
                "indices": list(range(8 * index, 8 * index + 8)),
            }
            for index, node in enumerate(TRUE_GRAPH.nodes)
        ],
        f"{benchmark_name}.relations": [
            {
                "scene_id": "42",
                "first_node_annot_id": element_id,
                "second_node_annot_id": object_id,
                "description": relation,
            }
            for element_id, object_id, relation in triplets
        ],
        "all_labels": ["handle", "door", "lamp", "light switch"],
        "all_edges": ["pull", "press"],
    }
    for stem, content in contents_by_stem.items():
        (directory / f"{stem}.json").write_text(json.dumps(content))
    return directory


def test_iou_of_rotated_and_translated_cubes():
    cube = OrientedBox(np.array([3e5, 0, 0]), np.ones(3), np.eye(3))
    rotation = Rotation.from_euler("z", 45, degrees=True).as_matrix()
    rotated = OrientedBox(cube.center, cube.size, rotation)
    overlapping = OrientedBox(cube.center + [0.5, 0, 0], cube.size, cube.axes)
    disjoint = OrientedBox(cube.center + [1.5, 0, 0], cube.size, cube.axes)
    # The cross section of the intersection is a regular octagon.
    assert compute_iou_3d(cube, rotated) == pytest.approx(2**-0.5, abs=1e-4)
    assert compute_iou_3d(cube, overlapping) == pytest.approx(1 / 3, abs=1e-4)
    assert compute_iou_3d(cube, disjoint) == 0


def test_strict_metric_matches_nodes_one_to_one(prediction_path, truth_path):
    strict = evaluate_scenes(prediction_path, truth_path)["strict"]
    assert get_counts(strict["by_distance"]["handle"]) == (2, 2, 1)
    assert get_counts(strict["by_distance"]["all elements"]) == (3, 3, 2)
    assert get_counts(strict["by_distance"]["lamp"]) == (1, 1, 1)
    # The handle's IoU is 0.05 / 0.15, and the switch's is 0.02 / 0.18.
    assert get_counts(strict["by_iou"]["all elements"]) == (3, 3, 1)
    assert get_counts(strict["edges"]["local"]) == (2, 2, 1)
    assert get_counts(strict["edges"]["remote"]) == (1, 0, 0)
    assert strict["edges"]["all"]["f1"] == 0.4
    assert strict["position_m"] == {"median": 0.065, "worst": 0.08}
    assert strict["calibration"]["error"] == pytest.approx(2 / 3 * 0.4 + 1 / 3 * 0.7, abs=1e-4)


def test_calibration_error_is_zero_when_confidence_equals_accuracy():
    assert compute_calibration(np.full(10, 0.8), np.array([1] * 8 + [0] * 2))["error"] == 0


def test_paper_metric_accepts_any_overlap_and_ranks_labels():
    metrics = compute_paper_metrics(PREDICTED_GRAPH)
    # One predicted handle retrieves both true handles.
    assert metrics["elements"] == {"R@3": 1, "R@10": 1}
    # "lamp" has rank 5 for "ceiling light".
    assert metrics["objects"] == {"R@3": 0.5, "R@10": 1}
    assert metrics["node_association"] == {"R@5": 1, "R@10": 1}
    # "press" has rank 7 for "push".
    assert metrics["edge_prediction"] == metrics["triplets"] == {"R@5": 0.6667, "R@10": 1}


def test_paper_metric_ignores_nodes_without_edges():
    graph = PREDICTED_GRAPH.model_copy(update={"edges": PREDICTED_GRAPH.edges[:2]})
    assert compute_paper_metrics(graph)["nodes"]["R@10"] == 0.6


def test_optional_points_and_unlabeled_region_are_not_counted(prediction_path, tmp_path):
    points = [
        {"label": "handle", "center": [0, 0, 0], "required": False},
        {"label": "outlet or switch", "center": [3, 0, 0]},
        {"label": "faucet", "center": [4, 0, 0]},
    ]
    labels_path = tmp_path / "labels.json"
    labels_path.write_text(json.dumps({"unlabelled_beyond_x": 8, "elements": points}))
    strict = evaluate_scenes(prediction_path, labels_path)["strict"]
    assert get_counts(strict["by_distance"]["all elements"]) == (2, 1, 1)


def test_benchmark_layout_gives_same_counts_as_graph_file(
    prediction_path, truth_path, benchmark_directory
):
    expected = evaluate_scenes(prediction_path, truth_path)
    actual = evaluate_scenes(prediction_path, benchmark_directory, scene_id="42", paper=False)
    for table in ("by_distance", "by_iou", "edges"):
        assert actual["strict"][table] == expected["strict"][table]


def test_benchmark_rejects_unknown_scene_id(prediction_path, benchmark_directory):
    with pytest.raises(SceneError, match="no scene 'prediction'"):
        evaluate_scenes(prediction_path, benchmark_directory, paper=False)


def test_result_with_substitute_encoder_is_marked_not_comparable(prediction_path, truth_path):
    encoder = "sentence-transformers/all-MiniLM-L6-v2"
    options = ["--label-encoder", encoder, "--relation-encoder", encoder]
    output = run_cli("eval", prediction_path, truth_path, *options).stdout
    assert "Not comparable" in output
    assert "stands in for openai/clip" in output
    assert "handle 2 2 1 0.50 0.50 0.50" in " ".join(output.split())
