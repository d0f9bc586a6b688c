"""The object map: every track in a scan, its node id, and a policy's corrections to it."""

from collections.abc import Iterable, Mapping, Sequence
from copy import replace

from funscene.capture.frame_sampling import FrameSample
from funscene.perception.backprojection import Observation
from funscene.perception.fusion.cabinets import group_adjacent_panels
from funscene.perception.fusion.data_association import Tracker
from funscene.perception.fusion.drawer_stacks import split_drawer_stacks
from funscene.perception.fusion.node_construction import (
    create_cabinet_node,
    create_track_node,
    infer_track_label,
)
from funscene.perception.fusion.panels import refine_panels
from funscene.perception.fusion.reflections import find_reflections
from funscene.perception.fusion.scene_point_cloud import ScenePointCloud
from funscene.perception.fusion.seams import merge_split_panels
from funscene.perception.fusion.track import Track
from funscene.perception.fusion.track_scoring import (
    MIN_TENTATIVE_CONFIDENCE,
    SearchedView,
    select_confirmed_tracks,
)
from funscene.perception.overview_frames import OverviewFrames
from funscene.perception.scan_frames import ScanFrames
from funscene.scene.errors import RequestError
from funscene.scene.geometry import OrientedBox
from funscene.scene.graph import Node

MAX_MERGE_DISTANCE_M = {"element": 0.15, "object": 0.5}


class ObjectMap:
    """Accumulates observations into tracks, and extracts nodes with stable ids from them."""

    def __init__(self, frames: ScanFrames, overview: OverviewFrames) -> None:
        """Start an empty map in which each of `frames.keyframes` counts as searched."""
        self._manhattan_frame = frames.report.manhattan_frame
        self._load_frame = frames.load_frame
        self._overview = overview
        self._point_cloud = ScenePointCloud(frames.keyframes)
        self._searched_views: list[SearchedView] = [(sample, None) for sample in frames.keyframes]
        self._samples = {sample.source.name: sample for sample in frames.keyframes}
        self._fixed_vocabulary_labels: set[str] = set()
        self._tracker = Tracker()
        self._node_ids: dict[Track, str] = {}
        self._issued_id_count = 0
        # The further drawers of a panel that was split, by the panel and their index.
        self._split_drawers: dict[tuple[Track, int], Track] = {}
        self._verdicts: dict[str, bool] = {}  # By node id: True if accepted, False if rejected.
        self._label_overrides: dict[str, str] = {}  # By node id.

    def add_observations(
        self, observations: Sequence[Observation], fixed_vocabulary_labels: Iterable[str] = ()
    ) -> None:
        """Associate the `observations` of one image with the tracks.

        `fixed_vocabulary_labels` are those that a fixed-vocabulary detector returned for the image.
        """
        self._tracker.add_frame(observations)
        self._fixed_vocabulary_labels.update(fixed_vocabulary_labels)

    def record_searched_view(self, sample: FrameSample, region: OrientedBox | None) -> None:
        """Record a re-detection in `sample`, limited to elements in `region` unless that is None.

        A track that is visible in the view but not detected there loses confidence.
        """
        self._searched_views.append((sample, region))
        self._samples[sample.source.name] = sample

    def get_tracks(self) -> dict[str, Track]:
        """Return each track that has a node id, by that id."""
        return {node_id: track for track, node_id in self._node_ids.items()}

    def get_merged_ids(self) -> set[str]:
        """Return the ids whose track was merged into another."""
        issued_ids = {f"n{number}" for number in range(1, self._issued_id_count + 1)}
        return issued_ids - set(self._node_ids.values())

    def get_reviewed_ids(self) -> set[str]:
        """Return the ids of the existing tracks that were accepted or rejected."""
        return self._verdicts.keys() & self._node_ids.values()

    def apply_corrections(
        self,
        merge_groups: Sequence[Sequence[str]],
        accepted_ids: Iterable[str],
        rejected_ids: Iterable[str],
        labels: Mapping[str, str],
    ) -> None:
        """Merge, accept, reject and relabel tracks by node id. Rejection overrides acceptance.

        The first id of each of `merge_groups` remains, and is accepted. If a group cannot be
        merged, raises `RequestError` and changes nothing.
        """
        for group in merge_groups:
            self._validate_merge(group)
        tracks = self.get_tracks()
        for target_id, *source_ids in merge_groups:
            for source_id in source_ids:
                self._tracker.merge(tracks[target_id], tracks[source_id])
                del self._node_ids[tracks[source_id]]
                self._verdicts[target_id] = True
        self._verdicts |= dict.fromkeys(accepted_ids, True) | dict.fromkeys(rejected_ids, False)
        self._label_overrides |= labels

    def extract_nodes(self) -> tuple[list[Node], list[Node]]:
        """Return new nodes for the confirmed tracks, and for the tentative tracks.

        A track is tentative if it is neither confirmed nor rejected, and its confidence is at least
        `MIN_TENTATIVE_CONFIDENCE`.
        """
        for target, duplicate in self._tracker.merge_duplicates():
            if duplicate in self._node_ids:
                self._node_ids.setdefault(target, self._node_ids.pop(duplicate))
        all_confidences = self._overview.score_tracks(
            self._tracker.tracks, self._searched_views, self._fixed_vocabulary_labels
        )
        confidences = {
            track: confidence
            for track, confidence in all_confidences.items()
            if self._get_verdict(track) is not False
        }
        accepted = {track for track in confidences if self._get_verdict(track)}
        confirmed = self._select_confirmed_tracks(confidences) | accepted
        tentative = [
            track
            for track, confidence in confidences.items()
            if track not in confirmed and confidence >= MIN_TENTATIVE_CONFIDENCE
        ]
        tracks, boxes = self._merge_and_split_panels(
            sorted(confirmed, key=self._get_sort_key), accepted
        )
        for (panel, _), drawer in self._split_drawers.items():
            if drawer in boxes:
                confidences[drawer] = confidences[panel]

        # An id never changes once issued, so that the trace and an LLM's context remain valid.
        for track in tracks + sorted(tentative, key=lambda track: -confidences[track]):
            if track not in self._node_ids:
                self._issued_id_count += 1
                self._node_ids[track] = f"n{self._issued_id_count}"
        tracks.sort(key=lambda track: int(self._node_ids[track][1:]))

        def create_node(track: Track) -> Node:
            node_id = self._node_ids[track]
            label = self._label_overrides.get(node_id) or infer_track_label(
                track, self._manhattan_frame, self._point_cloud
            )
            box = boxes.get(track, track.box)
            return create_track_node(node_id, track, label, box, confidences[track], self._samples)

        nodes = refine_panels(
            [create_node(track) for track in tracks],
            self._manhattan_frame,
            self._label_overrides,
            {self._node_ids[track] for track in tracks if track.truncation_mask[:, 0].any()},
            self._point_cloud,
        )
        return nodes, [create_node(track) for track in tentative]

    def infer_cabinets(self, nodes: Sequence[Node]) -> tuple[list[Node], list[Node]]:
        """Return `nodes` with adjacent panels made `part_of` a cabinet, and the new cabinets.

        Changes neither `nodes` nor the map. The cabinets' ids follow the last issued id, so call
        it after the last `extract_nodes`.
        """
        cabinets = []
        cabinet_ids: dict[str, str] = {}  # By panel id.
        for number, panels in enumerate(group_adjacent_panels(nodes), self._issued_id_count + 1):
            cabinet = create_cabinet_node(f"n{number}", panels, self._point_cloud, self._samples)
            cabinets.append(cabinet)
            cabinet_ids |= {panel.id: cabinet.id for panel in panels}
        updated_nodes = [
            node.model_copy(update={"part_of": cabinet_ids.get(node.id, node.part_of)})
            for node in nodes
        ]
        return updated_nodes, cabinets

    def _validate_merge(self, node_ids: Sequence[str]) -> None:
        tracks = self.get_tracks()
        if {tracks[node_id] for node_id in node_ids} & set(self._split_drawers.values()):
            raise RequestError(
                f"Cannot merge {', '.join(node_ids)}: a panel was split into these drawers because "
                "each has a handle. Reject a wrong handle instead."
            )
        target_id, *source_ids = node_ids
        target = tracks[target_id]
        role = target.category.role
        for source_id in source_ids:
            source = tracks[source_id]
            if source.category.role != role:
                raise RequestError(
                    f"Cannot merge {target_id} and {source_id}: their kinds are {role!r} and "
                    f"{source.category.role!r}."
                )
            distance_m = min(
                target.box.compute_axis_distances(source.box.center).max(),
                source.box.compute_axis_distances(target.box.center).max(),
            )
            if distance_m > MAX_MERGE_DISTANCE_M[role]:
                raise RequestError(
                    f"Cannot merge {target_id} and {source_id}: their distance is {distance_m:.2f} "
                    f"m, and the maximum for {role}s is {MAX_MERGE_DISTANCE_M[role]} m."
                )

    def _get_verdict(self, track: Track) -> bool | None:
        return self._verdicts.get(self._node_ids.get(track, ""))

    def _get_sort_key(self, track: Track) -> tuple[bool, str, float, float]:
        """Order elements before objects, then by family, horizontal position and height."""
        x, height, z = track.box.center @ self._manhattan_frame.axes
        return track.category.role == "object", track.category.family, x + z, height

    def _select_confirmed_tracks(self, confidences: Mapping[Track, float]) -> set[Track]:
        """Return the tracks that their `confidences` confirm, excluding mirror reflections."""
        tracks = sorted(select_confirmed_tracks(confidences), key=self._get_sort_key)
        reflections = find_reflections(
            tracks, self._point_cloud, lambda name: self._samples[name].view.camera.position
        )
        return set(tracks) - reflections

    def _merge_and_split_panels(
        self, tracks: Sequence[Track], accepted: set[Track]
    ) -> tuple[list[Track], dict[Track, OrientedBox]]:
        """Merge panels that the detector split, and split drawer stacks that it merged.

        Returns the resulting tracks, and the new box of each track that changed.
        """
        handles = [track for track in tracks if track.category.family == "grip"]
        boxes, removed = merge_split_panels(tracks, handles, self._load_frame, accepted)
        remaining = [track for track in tracks if track not in removed]
        panels = [track for track in remaining if track.category.family == "front"]
        for panel, drawer_boxes in split_drawer_stacks(panels, handles, boxes).items():
            boxes[panel] = drawer_boxes[0]
            for index, box in enumerate(drawer_boxes[1:]):
                drawer = self._split_drawers.setdefault((panel, index), replace(panel))
                boxes[drawer] = box
                if self._get_verdict(drawer) is not False:
                    remaining.append(drawer)
        return remaining, boxes
