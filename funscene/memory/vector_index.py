"""The vector index of a scene's nodes: a Chroma collection derived from `scene.json`.

Chroma does not support concurrent writer processes. Each index is therefore immutable: it is
written once, to a directory named by the digest of its contents. A changed graph has another
digest, and its index is written when first needed.
"""

import os
import shutil
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing, suppress
from itertools import batched
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory

import numpy as np
from filelock import FileLock

from funscene.memory.atomic_files import remove_path
from funscene.memory.cache import compute_content_key
from funscene.memory.chroma_client import create_chroma_client, import_chromadb
from funscene.models.embedder import EMBEDDER_NAME, Embedder
from funscene.scene.errors import SceneError
from funscene.scene.graph import SceneGraph

COLLECTION_NAME = "nodes"
NON_HIDDEN_PATTERN = "[!.]*"  # Matches the index directories, and not the lock file.


def build_node_documents(graph: SceneGraph) -> list[str]:
    """Return the text to embed for each node: its label, description and outgoing relations."""
    labels = {node.id: node.label for node in graph.nodes}
    relations = defaultdict(list)
    for edge in graph.edges:
        relations[edge.element].append(f"{edge.relation} the {labels[edge.object]}")
    return [
        ". ".join(dict.fromkeys(filter(None, [node.label, node.description, *relations[node.id]])))
        for node in graph.nodes
    ]


def is_indexed(index_directory: Path, graph: SceneGraph) -> bool:
    """Return whether `index_directory` has an index of `graph`, without Chroma's slow import."""
    digest = _compute_index_digest(graph, build_node_documents(graph))
    return any(index_directory.glob(f"{digest}-*/chroma.sqlite3"))


def _compute_index_digest(graph: SceneGraph, documents: list[str]) -> str:
    metadata = [(node.id, node.kind, node.label) for node in graph.nodes]
    return compute_content_key(EMBEDDER_NAME, metadata, documents)[:16]


class NodeIndex:
    """Semantic search over the nodes of `graph`, by the cosine similarity of their embeddings.

    The constructor opens the index under `index_directory`, or writes it if it is missing, stale or
    damaged. A stale or damaged index is deleted only after its replacement has answered a query.
    Other failures, such as those of `embedder`, of Chroma or of the file system, delete nothing.
    """

    def __init__(self, index_directory: Path, graph: SceneGraph, embedder: Embedder) -> None:
        self._graph = graph
        self._embedder = embedder
        self._documents = build_node_documents(graph)
        self._temporary_directories: list[TemporaryDirectory[str]] = []
        # Both run before any index is opened, so that their errors cannot be taken for damage.
        import_chromadb()
        self._probe_embedding = embedder(["probe"]) if self._documents else None

        existing_directory = index_directory if index_directory.exists() else index_directory.parent
        if not os.access(existing_directory, os.W_OK):
            index_directory = self._create_temporary_directory()  # Chroma has no read-only mode.
        digest = _compute_index_digest(graph, self._documents)
        index_directory.mkdir(exist_ok=True)
        with FileLock(index_directory / ".lock"):
            if not any(map(self._open_unless_damaged, index_directory.glob(f"{digest}-*"))):
                self._rebuild_index(index_directory, digest)

    def search(
        self, text: str, ids: Sequence[str] | None = None, top_k: int = 200, kind: str | None = None
    ) -> dict[str, float]:
        """Return the `top_k` nodes most similar to `text`, as {id: cosine similarity}, best first.

        `ids` and `kind` ("element" or "object"), if provided, restrict the candidates.
        """
        if not self._documents or ids == []:
            return {}
        results = self._collection.query(
            query_embeddings=self._embedder([text]),
            ids=ids,
            n_results=top_k,
            where={"kind": kind} if kind else None,
            include=["distances"],
        )
        similarities = 1 - np.array(results["distances"][0])
        return dict(zip(results["ids"][0], similarities.tolist(), strict=True))

    def close(self) -> None:
        """Close the Chroma client."""
        self._client.close()

    def _create_temporary_directory(self) -> Path:
        """Return a new directory that is deleted when this object is garbage-collected."""
        directory = TemporaryDirectory(ignore_cleanup_errors=True)
        self._temporary_directories.append(directory)
        return Path(directory.name)

    def _open_collection(self, path: Path) -> None:
        """Open the index at `path`, and verify it with a row count and a query."""
        client = create_chroma_client(path)
        try:
            collection = client.get_collection(COLLECTION_NAME, embedding_function=None)
            if (row_count := collection.count()) != len(self._documents):
                raise ValueError(f"expected {len(self._documents)} rows, but found {row_count}")
            if self._probe_embedding is not None:
                collection.query(self._probe_embedding, n_results=1, include=["distances"])
        except BaseException:
            client.close()
            raise
        self._client = client
        self._collection = collection

    def _open_unless_damaged(self, path: Path) -> bool:
        """Open the index at `path` or a temporary copy of it. Return False if both fail.

        Chroma raises the same exception types for a damaged database as for a locked or read-only
        one. If a copy opens, the contents are intact, and the copy is used.
        """
        if not path.is_dir():
            return False
        with suppress(Exception):
            self._open_collection(path)
            return True
        try:
            copy_path = shutil.copytree(
                path, self._create_temporary_directory() / path.name, copy_function=shutil.copyfile
            )
            for directory, _, _ in copy_path.walk():
                directory.chmod(0o700)  # `copytree` copies a read-only mode too.
        except OSError as error:
            raise SceneError(
                f"Cannot open or copy the vector index {path}: {error}\n"
                "It was not changed. If you delete it, the next search rebuilds it."
            ) from error
        with suppress(Exception):
            self._open_collection(copy_path)
            return True
        return False

    def _rebuild_index(self, index_directory: Path, digest: str) -> None:
        """Write and open a new index, and then delete the others in `index_directory`."""
        obsolete_paths = list(index_directory.glob(NON_HIDDEN_PATTERN))
        embeddings = _read_stored_embeddings(obsolete_paths)
        if new_documents := [text for text in self._documents if text not in embeddings]:
            embeddings |= dict(zip(new_documents, self._embedder(new_documents), strict=True))
        # The suffixes are random because Chroma caches a failed path for the rest of the process.
        temporary_path = index_directory / f"draft-{token_hex(4)}"
        path = index_directory / f"{digest}-{token_hex(4)}"
        try:
            self._write_collection(temporary_path, embeddings)
            temporary_path.rename(path)
            self._open_collection(path)
        except Exception as error:  # Chroma's exceptions have no common base class.
            remove_path(temporary_path)
            remove_path(path)
            raise SceneError(
                f"Cannot write a vector index in {index_directory}: {error}\n"
                "No existing index was deleted."
            ) from error
        for obsolete_path in obsolete_paths:
            remove_path(obsolete_path)

    def _write_collection(self, path: Path, embeddings: dict[str, np.ndarray]) -> None:
        with closing(create_chroma_client(path)) as client:
            collection = client.create_collection(
                COLLECTION_NAME,
                embedding_function=None,
                configuration={"hnsw": {"space": "cosine"}},
                metadata={"embedder": EMBEDDER_NAME},
            )
            rows = zip(self._graph.nodes, self._documents, strict=True)
            for batch in batched(rows, client.get_max_batch_size(), strict=False):
                collection.add(
                    ids=[node.id for node, _ in batch],
                    documents=[document for _, document in batch],
                    embeddings=np.array([embeddings[document] for _, document in batch]),
                    metadatas=[{"kind": node.kind, "label": node.label} for node, _ in batch],
                )


def _read_stored_embeddings(paths: Sequence[Path]) -> dict[str, np.ndarray]:
    """Return {document: embedding} from the first readable index among `paths`.

    An edit changes few documents, so the others need not be embedded again.
    """
    for path in paths:
        with suppress(Exception), closing(create_chroma_client(path)) as client:  # May be damaged.
            collection = client.get_collection(COLLECTION_NAME, embedding_function=None)
            if collection.metadata["embedder"] == EMBEDDER_NAME:
                rows = collection.get(include=["documents", "embeddings"])
                return dict(zip(rows["documents"], rows["embeddings"], strict=True))
    return {}
