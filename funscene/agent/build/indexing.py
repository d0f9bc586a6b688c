"""The index state: finalizes the graph, records that in the trace, and writes the scene."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from funscene.agent.build.finalization import (
    FinalizedGraph,
    finalize_imported_graph,
    finalize_scanned_graph,
)
from funscene.agent.build.scene_writer import write_graph, write_scan_artifacts, write_vector_index
from funscene.memory.edit_log import read_edit_log
from funscene.memory.graph_import import copy_source_artifacts
from funscene.memory.point_cloud import POINT_DTYPE
from funscene.memory.trace import TraceSpan
from funscene.models.embedder import load_embedder
from funscene.store.edit_replay import describe_unmatched_edits
from funscene.tools.workspace import Workspace


def finalize_and_write_scene(workspace: Workspace) -> None:
    """Replace `workspace.graph` with the finalized graph, and write it to the staging directory."""
    directory = workspace.staging_directory
    cloud = np.zeros(0, POINT_DTYPE)
    if workspace.import_source:
        # This sets each view's crop path, so it precedes edit replay, which stores views for undo.
        cloud = copy_source_artifacts(workspace.import_source, workspace.graph, directory)

    finalized = _finalize_graph(workspace)
    workspace.graph = finalized.graph
    _record_finalization(workspace.trace.current_span, finalized)

    embedder = load_embedder(workspace.settings.models)
    with ThreadPoolExecutor(1) as pool:  # The index depends on no other file.
        index_future = pool.submit(write_vector_index, directory, finalized.graph, embedder)
        if workspace.perception:
            cloud = write_scan_artifacts(directory, finalized.unedited_nodes, workspace.perception)
        write_graph(directory, finalized.graph, cloud)
        index_future.result()


def _finalize_graph(workspace: Workspace) -> FinalizedGraph:
    edit_log = read_edit_log(workspace.scene_directory)
    if workspace.perception:
        finalized = finalize_scanned_graph(
            workspace.graph, workspace.perception.object_map, workspace.captions, edit_log
        )
    else:
        finalized = finalize_imported_graph(workspace.graph, edit_log)
    for message in describe_unmatched_edits(finalized.graph, edit_log):
        workspace.progress.report_message(message)
    return finalized


def _record_finalization(span: TraceSpan, finalized: FinalizedGraph) -> None:
    """Set the output of `span` to the final counts, and to each new cabinet with its panel ids."""
    panel_ids: dict[str, list[str]] = {cabinet.id: [] for cabinet in finalized.cabinets}
    for node in finalized.unedited_nodes:
        if node.part_of in panel_ids:
            panel_ids[node.part_of].append(node.id)
    graph = finalized.graph
    output: dict[str, object] = {"nodes": len(graph.nodes), "edges": len(graph.edges)}
    if panel_ids:
        output["cabinets"] = [
            {"id": cabinet_id, "parts": part_ids} for cabinet_id, part_ids in panel_ids.items()
        ]
    span.output = output
    span.nodes = list(panel_ids)
