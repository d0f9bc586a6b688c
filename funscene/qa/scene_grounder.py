"""One grounder for each snapshot of a stored scene."""

from weakref import WeakKeyDictionary, proxy

from funscene.memory.scene_directory import CACHE_DIRECTORY, INDEX_DIRECTORY
from funscene.memory.vector_index import is_indexed
from funscene.models.embedder import load_embedder
from funscene.qa.grounding import Grounder
from funscene.qa.implicit_intents import IntentClassifier
from funscene.store.scene_store import SceneSnapshot

_grounders: WeakKeyDictionary[SceneSnapshot, Grounder] = WeakKeyDictionary()


def get_grounder(snapshot: SceneSnapshot) -> Grounder:
    """Return the grounder of `snapshot`, which is created on first use and freed with it."""
    if snapshot not in _grounders:
        graph = snapshot.graph
        if not is_indexed(snapshot.directory / INDEX_DIRECTORY, graph) and not graph.applied_edits:
            # Reading it writes the index. After an edit, that is deferred until a search needs it.
            _ = snapshot.vector_index
        embedder = load_embedder(snapshot.models_directory)
        weak_snapshot = proxy(snapshot)  # A strong reference would keep the key alive.
        _grounders[snapshot] = Grounder(
            snapshot.graph_index,
            embedder,
            IntentClassifier(embedder, snapshot.directory / CACHE_DIRECTORY),
            lambda text, ids: weak_snapshot.vector_index.search(text, ids),
        )
    return _grounders[snapshot]
