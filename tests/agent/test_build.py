"""End-to-end builds of the ray-cast room with the rule policy."""

import numpy as np
import pytest
from PIL import Image

import funscene
from funscene.memory.point_cloud import read_cloud
from funscene.scene.detections import Detections
from tests.support import raycast_room as room
from tests.support.ground_truth import get_parent_nodes
from tests.support.processes import run_cli


def find_node(scene, name, tolerance_m=0.03):
    """Return the only node of `scene` within `tolerance_m` of the box called `name`."""
    label, center, _ = room.BOXES[name]
    kind = "element" if label in ("handle", "light switch") else "object"
    matches = [
        node
        for node in scene.nodes
        if node.kind == kind
        and np.linalg.norm(node.center - room.transform_to_world(center)) < tolerance_m
    ]
    assert len(matches) == 1, name
    return matches[0]


def test_each_instance_becomes_one_node_in_the_capture_world_frame(built):
    assert len(built.nodes) == 11
    for name in ("door", "drawer 0", "drawer 1", "drawer 2", "door handle", "switch"):
        node = find_node(built, name)
        assert node.size[:2] == pytest.approx(room.BOXES[name][2][::2], abs=0.04)
        assert node.normal @ -room.ROOM_TO_WORLD[:3, 1] > 0.99 and node.confidence > 0.9


def test_each_handle_is_linked_to_its_own_panel(built):
    for name in ("door", "drawer 0", "drawer 1", "drawer 2"):
        parent = get_parent_nodes(built.graph)[find_node(built, f"{name} handle").id]
        assert parent == find_node(built, name)
        assert parent.label == ("cabinet door" if name == "door" else "drawer")


def test_switch_is_linked_to_lamp_with_intermediate_confidence(built):
    [edge] = [edge for edge in built.edges if edge.kind == "remote"]
    assert (edge.element, edge.object) == (
        find_node(built, "switch").id,
        find_node(built, "lamp", 0.12).id,
    )
    assert 0.1 < edge.confidence < 0.9


def test_description_contains_parent_position_and_height(built):
    text = find_node(built, "drawer 1 handle").description
    assert text.startswith("horizontal bar handle on the red drawer, second from the top")
    assert "0.67 m above the floor" in text


def test_scene_stores_a_crop_and_points_for_each_node(built):
    cloud = read_cloud(built.path / "cloud.ply")
    for node in built.nodes:
        assert Image.open(built.path / node.views[0].crop).width > 100
        numbers = [int(part.id[1:]) for part in built.nodes if node.id in (part.id, part.part_of)]
        points = cloud["xyz"][np.isin(cloud["node"], numbers)]
        assert len(points) and node.to_box().compute_axis_distances(points).max() < 0.04
    assert Image.open(built.path / "overview.png").width > 1000


def test_trace_records_every_state_and_tool(built):
    spans = built.trace()
    assert [span.name for span in spans if span.type == "state"] == [
        "survey",
        "perceive",
        "local",
        "remote",
        "index",
    ]
    assert {span.name for span in spans if span.type == "tool"} == {
        "detect",
        "fuse",
        "caption",
        "view_crop",
        "link",
    }
    assert not any(span.error for span in spans)


def test_trace_command_filters_spans_by_edge_or_node_id(built):
    edge, other_edge = built.edges[:2]
    output = run_cli("trace", built.path, "--about", edge.id).stdout
    assert "tool link" in output and f'"{edge.element}"' in output
    assert f'"{other_edge.element}"' not in output and "detect" not in output
    assert "model colours" in run_cli("trace", built.path, "--about", edge.element).stdout
    assert "no node or edge" in run_cli("trace", built.path, "--about", "n999").stderr


def test_trace_records_cabinets_as_output_of_the_index_state(built):
    [cabinet] = [node for node in built.nodes if node.label == "cabinet"]
    panel_ids = [node.id for node in built.nodes if node.part_of == cabinet.id]
    [span] = [span for span in built.trace() if span.name == "index"]
    assert span.output["cabinets"] == [{"id": cabinet.id, "parts": panel_ids}]
    assert "index" in run_cli("trace", built.path, "--about", cabinet.id).stdout


def test_single_frame_detection_is_rejected_as_false_positive(capture, tmp_path, use_detector):
    class FalsePositiveDetector(room.ColorDetector):
        def detect(self, image_rgb, queries=()):
            false_positive = Detections.from_arrays([[150, 20, 162, 36]], [0.9], ["outlet"])
            detections = super().detect(image_rgb)
            return (
                Detections.concatenate([detections, false_positive])
                if len(self.calls) == 4
                else detections
            )

    use_detector(FalsePositiveDetector())
    scene = funscene.build(capture, tmp_path / "scene")
    assert any(
        "outlet" in span.output["observation_counts"]
        for span in scene.trace()
        if span.name == "detect"
    )
    assert "outlet" not in {node.label for node in scene.nodes}


def test_redetection_finds_handle_missed_in_keyframes(capture, tmp_path, use_detector):
    class CropOnlyHandleDetector(room.ColorDetector):
        def detect(self, image_rgb, queries=()):
            detections = super().detect(image_rgb)
            return (
                detections[detections.labels != "handle"]
                if image_rgb.shape[1] == room.WIDTH
                else detections
            )

    use_detector(CropOnlyHandleDetector())
    scene = funscene.build(capture, tmp_path / "scene")
    assert get_parent_nodes(scene.graph)[find_node(scene, "door handle").id] == find_node(
        scene, "door"
    )


def test_rebuild_runs_no_model_and_gives_the_same_graph(capture, tmp_path, detector):
    first_scene = funscene.build(capture, tmp_path / "scene")
    detector.calls.clear()
    assert funscene.build(capture, tmp_path / "scene").graph == first_scene.graph
    assert not detector.calls


def test_empty_room_gives_empty_graph_and_a_message(tmp_path):
    unlabeled_boxes = {name: box for name, box in room.BOXES.items() if box[0] is None}
    capture = room.write_capture(tmp_path / "empty", unlabeled_boxes)
    result = run_cli("build", capture, "-o", tmp_path / "scene", module="tests.support.color_cli")
    assert result.returncode == 0 and "Nothing to operate" in result.stdout
    scene = funscene.load(tmp_path / "scene")
    assert scene.nodes == scene.ask("How do I open the door?").nodes == []


def test_panels_have_correct_motion_and_share_one_cabinet(built):
    outward = -room.ROOM_TO_WORLD[:3, 1]
    up = room.ROOM_TO_WORLD[:3, 2]
    door, drawer = find_node(built, "door"), find_node(built, "drawer 1")
    assert drawer.motion.type == "slide" and drawer.motion.axis @ outward > 0.99
    assert door.motion.type == "hinge" and door.motion.axis @ up < -0.99
    assert np.linalg.norm(door.motion.origin - room.transform_to_world([-0.51, 1.51, 0.48])) < 0.04
    handle_velocity = np.cross(
        door.motion.axis, np.subtract(find_node(built, "door handle").center, door.motion.origin)
    )
    assert handle_velocity @ outward > 0  # A positive rotation opens the door.
    [cabinet] = [node for node in built.nodes if node.label == "cabinet"]
    assert door.part_of == drawer.part_of == cabinet.id
    assert cabinet.size == pytest.approx([1.02, 0.72, 0.5], abs=0.08)


@pytest.fixture
def build_variant(tmp_path, detector):
    """A function that builds the room with extra or replaced `boxes`, and capture `options`."""

    def build_scene(boxes=None, **options):
        capture = room.write_capture(tmp_path / "capture", room.BOXES | (boxes or {}), **options)
        return funscene.build(capture, tmp_path / "scene")

    return build_scene


def has_one_panel_per_handle(scene, tolerance_m=0.03):
    names = ("door", "drawer 0", "drawer 1", "drawer 2")
    panel_ids = {
        get_parent_nodes(scene.graph)[find_node(scene, f"{name} handle", tolerance_m).id].id
        for name in names
    }
    return len(panel_ids) == sum(node.label == "handle" for node in scene.nodes) == 4


def test_second_pass_with_pose_drift_adds_no_nodes(build_variant):
    scene = build_variant(drift_m=(0.017, 0.017, 0.017))
    assert has_one_panel_per_handle(scene, 0.04) and len(scene.nodes) == 11


def test_panels_and_handles_are_linked_despite_missing_depth(build_variant):
    scene = build_variant(missing_depth_fractions={"handle": 1, "cabinet door": 0.85})
    assert has_one_panel_per_handle(scene, 0.06)


def test_drawer_stack_detected_as_one_panel_is_split(build_variant):
    slab = ("cabinet door", (0.27, 1.505, 0.67), (0.48, 0.02, 0.35))
    scene = build_variant({"slab": slab})
    assert has_one_panel_per_handle(scene)
    assert sum(node.label == "drawer" for node in scene.nodes) == 3


def test_door_beside_offset_panel_has_unknown_motion(build_variant):
    panel = ("cabinet door", (-0.78, 1.55, 0.48), (0.46, 0.02, 0.72))
    assert find_node(build_variant({"panel": panel}), "door").motion.type == "unknown"


def test_mirror_reflection_stays_tentative(build_variant):
    # A depth sensor measures a mirror as an opening in the wall, with a copy of the room behind.
    mirror_boxes = {
        "back wall": (None, (-1.5, 2.05, 1.5), (3, 0.1, 3)),
        "right of the mirror": (None, (2.1, 2.05, 1.5), (2.8, 0.1, 3)),
        "under the mirror": (None, (0, 2.05, 0.45), (6, 0.1, 0.9)),
        "lamp": ("lamp", (0.45, 1.7, 1.1), (0.14, 0.14, 0.25)),
        "reflected lamp": ("lamp", (0.45, 2.3, 1.1), (0.14, 0.14, 0.25)),
    }
    scene = build_variant(mirror_boxes)
    [lamp] = [node for node in scene.nodes if node.label == "lamp"]
    assert np.linalg.norm(lamp.center - room.transform_to_world([0.45, 1.7, 1.1])) < 0.1
    fuse_result = next(span for span in scene.trace() if span.name == "fuse").output
    assert any(
        row["label"] == "lamp" and row["confidence"] > 0.6 for row in fuse_result["tentative"]
    )


def test_detections_on_a_screen_create_no_nodes(build_variant):
    screen_boxes = {
        "screen": ("television", (0.3, 1.96, 1.2), (0.6, 0.06, 0.4)),
        "displayed switch": ("light switch", (0.2, 1.929, 1.2), (0.08, 0.002, 0.12)),
        "displayed lamp": ("lamp", (0.42, 1.929, 1.2), (0.14, 0.002, 0.22)),
    }
    labels = [node.label for node in build_variant(screen_boxes).nodes]
    assert [labels.count(name) for name in ("television", "light switch", "lamp")] == [1, 1, 1]


def test_window_without_depth_is_placed_in_the_wall_plane(build_variant):
    pane = ("window", (0.3, 1.999, 1.2), (0.6, 0.002, 0.4))
    scene = build_variant({"pane": pane}, missing_depth_fractions={"window": 1})
    [window] = [node for node in scene.nodes if node.label == "window"]
    assert np.linalg.norm(window.center - room.transform_to_world(pane[1])) < 0.04
