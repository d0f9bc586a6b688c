"""Creation of edits, and replay of the edit log on a graph.

`apply_edit_log` is the single mechanism for corrections, undo, replay after a rebuild and crash
recovery. `SceneGraph.applied_edits` holds an undo record for each applied edit. Nodes and edges are
copied on write, so a graph that a reader already has stays valid.

Node ids change with each build, so an edit refers to nodes by anchors: see `find_anchored_node`.
"""

import math
import re
from collections.abc import Sequence

import numpy as np

from funscene.ontology.categories import (
    ANY_CATEGORY,
    Role,
    find_relation_rule,
    get_category,
    match_category_names,
)
from funscene.relations.posterior_update import update_edge_posteriors
from funscene.scene.edits import Anchor, Edit, EditType, get_active_edits
from funscene.scene.errors import RequestError
from funscene.scene.graph import AppliedEdit, Edge, Motion, Node, SceneGraph, round_vector

# The distance by which a rebuild may move a node that still matches its anchor is the larger of
# MIN_TOLERANCE_M for its kind and TOLERANCE_SIZE_FRACTION of its longest side.
MIN_TOLERANCE_M = {"element": 0.06, "object": 0.15}
TOLERANCE_SIZE_FRACTION = 0.3
# Maximum distance from an element's center to an object's box for a new edge to be local.
MAX_LOCAL_DISTANCE_M = 0.15
MAX_TEXT_LENGTH = 200  # Of a label or a relation, in characters.


def create_edit(
    change: EditType,
    nodes: Sequence[Node],
    *,
    relation: str | None = None,
    only: bool = False,
    label: str | None = None,
    motion: Motion | None = None,
    robot_verified: bool = False,
) -> Edit:
    """Return a validated edit of type `change` that is anchored to `nodes`, without applying it.

    `nodes` is `[element, object]` for "link" and "unlink", `[merge target, removed node]` for
    "merge", and one node otherwise. "link" takes `relation`, and `only` to remove the element's
    other edges. "rename" takes `label`, and "move" takes `motion`. `robot_verified` sets the
    edit's source to "tried" instead of "told". Invalid arguments raise `RequestError`.
    """
    kinds = tuple(node.kind for node in nodes)
    if change in ("link", "unlink") and kinds != ("element", "object"):
        raise RequestError("An edge must run from one element, such as a switch, to one object.")
    if change == "merge" and (len(set(kinds)) != 1 or len({node.id for node in nodes}) != 2):
        raise RequestError("Only two different objects, or two different elements, can be merged.")
    if change == "rename" and not 0 < len((label or "").strip()) <= MAX_TEXT_LENGTH:
        raise RequestError(f"A label must have 1 to {MAX_TEXT_LENGTH} characters.")
    if change not in ("link", "unlink", "merge") and len(nodes) != 1:
        raise RequestError(f"Name exactly one node to {change}, not {len(nodes)}.")
    if len(relation or "") > MAX_TEXT_LENGTH:
        raise RequestError(f"A relation must have at most {MAX_TEXT_LENGTH} characters.")
    first, last = (f"the {_describe_node(node)} ({node.id})" for node in (nodes[0], nodes[-1]))
    summaries = {
        "link": f"{first} operates {last}{', and nothing else' if only else ''}",
        "unlink": f"{first} does not operate {last}",
        "rename": f'{first} is called "{label}"',
        "delete": f"{first} is not there",
        "merge": f"{first} and {last} are one thing",
        "move": f"{first} {'slides' if motion and motion.type == 'slide' else 'swings'} open",
    }
    return Edit(
        change=change,
        source="tried" if robot_verified else "told",
        summary=summaries[change],
        nodes=[Anchor.from_node(node) for node in nodes],
        relation=relation or None,
        only=only,
        label=label,
        motion=motion,
    )


def _describe_node(node: Node) -> str:
    """Return the first clause of the description if it is a short noun phrase, or else the label.

    The clause lets the user who confirms an edit distinguish nodes that have the same label.
    """
    clause = re.sub(r"[()]", "", re.split(r"[,.]", node.description or "")[0])
    if node.label in clause and len(clause) < 60 and clause[0].islower():
        return clause
    return node.label


def find_anchored_node(graph: SceneGraph, anchor: Anchor) -> Node | None:
    """Return the node of `graph` that matches `anchor`, by gated nearest-neighbor search, or None.

    A candidate has the anchor's kind, and its center is within the tolerance. Unless it is within
    1 mm, its label must also be of the anchor's category family (the labels that a detector
    confuses). A label other than the anchor's adds half the tolerance to the candidate's cost.
    """
    tolerance_m = max(MIN_TOLERANCE_M[anchor.kind], TOLERANCE_SIZE_FRACTION * anchor.size_m)
    family = get_category(anchor.label, anchor.kind).family
    candidates = [
        (distance_m + (0 if node.label == anchor.label else tolerance_m / 2), index)
        for index, node in enumerate(graph.nodes)
        if (distance_m := math.dist(node.center, anchor.center)) <= tolerance_m
        and node.kind == anchor.kind
        and (get_category(node.label, node.kind).family == family or distance_m < 1e-3)
    ]
    return graph.nodes[min(candidates)[1]] if candidates else None


def apply_edit_log(graph: SceneGraph, edit_log: list[Edit]) -> SceneGraph:
    """Return `graph` with the active edits of `edit_log` applied, and its undone edits reverted.

    Only the edits after the longest common prefix with `graph.applied_edits` are reverted and
    applied. If there are none, `graph` itself is returned.
    """
    logged_ids = {edit.id for edit in edit_log}
    active_edits = get_active_edits(edit_log)
    applied_ids = [record.id for record in graph.applied_edits or [] if record.id in logged_ids]
    prefix_length = 0
    for applied_id, edit in zip(applied_ids, active_edits, strict=False):
        if applied_id != edit.id:
            break
        prefix_length += 1
    graph = revert_edits(graph, set(applied_ids[prefix_length:]))
    for edit in active_edits[prefix_length:]:
        graph = _apply_edit(graph, edit)
    return graph


def revert_edits(graph: SceneGraph, edit_ids: set[str]) -> SceneGraph:
    """Return `graph` with the applied edits in `edit_ids` reverted, latest first."""
    records = [record for record in graph.applied_edits or [] if record.id in edit_ids]
    for record in reversed(records):
        nodes_by_id = {node.id: node for node in graph.nodes + record.nodes}
        nodes = [node for node in nodes_by_id.values() if node.id not in record.added]
        node_ids = {node.id for node in nodes}
        changed_pairs = set(record.made)
        edges = [edge for edge in graph.edges if (edge.element, edge.object) not in changed_pairs]
        edges += [edge for edge in record.edges if {edge.element, edge.object} <= node_ids]
        other_records = [other for other in graph.applied_edits or [] if other is not record]
        update = {"nodes": nodes, "edges": edges, "applied_edits": other_records or None}
        graph = graph.model_copy(update=update)
    return graph


def describe_unmatched_edits(graph: SceneGraph, edit_log: list[Edit]) -> list[str]:
    """Return a message for each active edit of `edit_log` whose anchors `graph` did not match."""
    reasons = {record.id: record.unmatched for record in graph.applied_edits or []}
    return [
        f'The edit {edit.id}, "{edit.summary}", no longer matches: {reasons[edit.id]}.'
        for edit in get_active_edits(edit_log)
        if reasons.get(edit.id)
    ]


def _apply_edit(graph: SceneGraph, edit: Edit) -> SceneGraph:
    """Return `graph` with `edit` applied and its undo record appended.

    Unless each anchor matches a different node, only the record is added, with `unmatched` set.
    """
    matches = [find_anchored_node(graph, anchor) for anchor in edit.nodes]
    distinct_nodes = list({node.id: node for node in matches if node}.values())
    unmatched_reason = None
    if len(distinct_nodes) == len(matches):
        nodes, edges = _compute_edit_result(graph, edit, distinct_nodes[0], distinct_nodes[-1])
    else:
        nodes, edges = graph.nodes, graph.edges
        anchor = edit.nodes[matches.index(None)] if None in matches else edit.nodes[-1]
        position = list(round_vector(np.array(anchor.center), 2))
        unmatched_reason = f"there is no {anchor.label} at {position}"
    # Because of copy-on-write, object identity shows which nodes and edges the edit changed.
    new_identities = set(map(id, [*nodes, *edges]))
    old_edge_identities = set(map(id, graph.edges))
    changed_pairs = {
        (edge.element, edge.object) for edge in edges if id(edge) not in old_edge_identities
    }
    record = AppliedEdit(
        id=edit.id,
        unmatched=unmatched_reason,
        nodes=[node for node in graph.nodes if id(node) not in new_identities],
        edges=[
            edge
            for edge in graph.edges
            if id(edge) not in new_identities or (edge.element, edge.object) in changed_pairs
        ],
        made=sorted(changed_pairs),
        added=[node.id for node in nodes[len(graph.nodes) :]],
    )
    records = [*(graph.applied_edits or []), record]
    return graph.model_copy(update={"nodes": nodes, "edges": edges, "applied_edits": records})


def _compute_edit_result(
    graph: SceneGraph, edit: Edit, first_node: Node, last_node: Node
) -> tuple[list[Node], list[Edge]]:
    """Return the nodes and edges after `edit`. With one anchor, `first_node` is `last_node`."""
    if edit.change in ("link", "unlink"):
        return graph.nodes, _apply_link_edit(graph, edit, first_node, last_node)
    if edit.mark:
        if find_anchored_node(graph, Anchor.from_node(edit.mark.node)):
            return graph.nodes, graph.edges  # The build detected the marked node.
        marked_node = edit.mark.node.model_copy(update={"id": _allocate_id(graph, "n")})
        return [*graph.nodes, marked_node], graph.edges
    if edit.change in ("delete", "merge"):
        merge_target = first_node if edit.change == "merge" else None
        return _remove_node(graph, last_node, merge_target)
    update: dict[str, object] = {"motion": edit.motion}
    edges = graph.edges
    if edit.label:
        description = first_node.description
        if description:
            description = description.replace(first_node.label, edit.label, 1)
        update = {"label": edit.label, "description": description}
        other_kind: Role = "object" if first_node.kind == "element" else "element"
        fits_current_kind = _is_known_label(edit.label, first_node.kind)
        if not fits_current_kind and _is_known_label(edit.label, other_kind):
            # For example, an element "tap" renamed to "kettle" is an object, and loses its edges.
            update |= {"kind": other_kind, "description": None}
            edges = [edge for edge in edges if first_node.id not in (edge.element, edge.object)]
    nodes = [node.model_copy(update=update) if node is first_node else node for node in graph.nodes]
    return nodes, edges


def _is_known_label(label: str, kind: Role) -> bool:
    return match_category_names(label, kind) != (ANY_CATEGORY,)


def _apply_link_edit(graph: SceneGraph, edit: Edit, element: Node, target: Node) -> list[Edge]:
    """Return the edges after a "link" or "unlink" edit, with competing posteriors updated."""
    element_edges = [edge for edge in graph.edges if edge.element == element.id]
    pair_edges = [edge for edge in element_edges if edge.object == target.id]
    nodes_by_id = {node.id: node for node in graph.nodes}
    if edit.change == "unlink":
        return update_edge_posteriors(graph.edges, pair_edges, None, nodes_by_id)

    rules = {
        kind: find_relation_rule(kind, element.label, target.label) for kind in ("local", "remote")
    }
    distance_m = target.to_box().compute_distance(element.center)
    if pair_edges:
        edge_kind = pair_edges[0].kind
    elif distance_m < MAX_LOCAL_DISTANCE_M and (rules["local"] or not rules["remote"]):
        edge_kind = "local"
    else:
        edge_kind = "remote"

    # In order of preference.
    relations = [edge.relation for edge in pair_edges]
    if rule := rules[edge_kind] or rules["local"] or rules["remote"]:
        relations.append(rule.relation)
    if edge_kind == "remote":
        relations += [edge.relation for edge in element_edges if edge.kind == "remote"]
    fields = {
        "id": pair_edges[0].id if pair_edges and pair_edges[0].id else _allocate_id(graph, "e"),
        "element": element.id,
        "object": target.id,
        "relation": edit.relation or next(iter(relations), "operate"),
        "kind": edge_kind,
        "confidence": 1.0,
        "source": edit.source,
        "evidence": "seen to work when tried" if edit.source == "tried" else "a person said so",
    }
    new_edge = Edge.model_validate((pair_edges[0].model_dump() if pair_edges else {}) | fields)

    if edit.only:
        removed_edges = element_edges
    elif edge_kind == "local":
        removed_edges = pair_edges + [
            edge for edge in element_edges if edge.kind == "local" and edge.source == "inferred"
        ]
    else:
        removed_edges = pair_edges
    was_confirmed = any(edge.source in ("told", "tried") for edge in pair_edges)
    new_evidence = new_edge if edge_kind == "remote" and not was_confirmed else None
    other_edges = update_edge_posteriors(graph.edges, removed_edges, new_evidence, nodes_by_id)
    return [*other_edges, new_edge]


def _allocate_id(graph: SceneGraph, prefix: str) -> str:
    """Return `prefix` plus a number above those of all ids in use or restorable by an undo."""
    containers: list[SceneGraph | AppliedEdit] = [graph, *(graph.applied_edits or [])]
    ids = [node.id for container in containers for node in container.nodes]
    ids += [edge.id or "" for container in containers for edge in container.edges]
    pattern = re.compile(rf"{prefix}([0-9]{{1,9}})")
    numbers = (int(match[1]) for match in map(pattern.fullmatch, ids) if match)
    return f"{prefix}{max(numbers, default=0) + 1}"


def _remove_node(
    graph: SceneGraph, removed_node: Node, merge_target: Node | None
) -> tuple[list[Node], list[Edge]]:
    """Return the nodes and edges without `removed_node`.

    `merge_target`, if any, receives its edges, parts and views, and a box that contains both nodes.
    """
    nodes = []
    for node in graph.nodes:
        update: dict[str, object] = {}
        if node.part_of == removed_node.id:
            new_parent = None if node is merge_target else merge_target
            update["part_of"] = new_parent.id if new_parent else None
        if node is merge_target:
            update |= _compute_merged_fields(node, removed_node)
        if node is not removed_node:
            nodes.append(node.model_copy(update=update) if update else node)
    edges = [edge for edge in graph.edges if removed_node.id not in (edge.element, edge.object)]
    if merge_target:
        endpoint_field = "element" if removed_node.kind == "element" else "object"
        for edge in graph.edges:
            if getattr(edge, endpoint_field) == removed_node.id:
                moved_edge = edge.model_copy(update={endpoint_field: merge_target.id})
                edges = _insert_if_most_confident(edges, moved_edge)
    return nodes, edges


def _compute_merged_fields(merge_target: Node, removed_node: Node) -> dict[str, object]:
    """Return both nodes' `views`, and their bounding box along the axes of `merge_target`."""
    box = merge_target.to_box()
    corners = np.vstack([box.compute_corners(), removed_node.to_box().compute_corners()]) @ box.axes
    lower, upper = corners.min(0), corners.max(0)
    views = [*(merge_target.views or []), *(removed_node.views or [])]
    return {
        "center": round_vector(box.axes @ (lower + upper) / 2),
        "size": round_vector(upper - lower),
        "views": sorted(views, key=lambda view: -view.score) or None,
    }


def _insert_if_most_confident(edges: list[Edge], new_edge: Edge) -> list[Edge]:
    """Replace the `edges` that have the endpoints of `new_edge`, if all have lower confidence."""
    endpoints = (new_edge.element, new_edge.object)
    duplicates = [edge for edge in edges if (edge.element, edge.object) == endpoints]
    if all(edge.confidence < new_edge.confidence for edge in duplicates):
        return [*(edge for edge in edges if edge not in duplicates), new_edge]
    return edges
