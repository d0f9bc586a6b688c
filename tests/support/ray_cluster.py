"""A two-node Ray cluster on loopback that makes no outside connection.

Start Ray only through this module. A head node that `ray.init()` or `ray start` starts queries the
cloud providers' metadata addresses, even with the dashboard and usage reports disabled.
"""

import os
import secrets
import tempfile
from collections.abc import Generator
from contextlib import contextmanager
from importlib.metadata import version
from unittest.mock import patch

from funscene.app.batch.ray_backend import LOOPBACK_ENVIRONMENT

# Before changing this, check that Ray still queries metadata addresses only from the dashboard
# process (`usage_stats_head.py`) and from its TPU detection (`accelerators/tpu.py`).
VERIFIED_RAY_VERSION = "2.61"
OBJECT_STORE_BYTES = 80 * 2**20  # Close to Ray's minimum. It holds only paths and counts.


@contextmanager
def start_loopback_cluster() -> Generator[str]:
    """Yield the HOST:PORT of a cluster with one core on each node.

    Its authentication token and its log directory, `RAY_TMPDIR`, are in the environment.
    """
    if not version("ray").startswith(f"{VERIFIED_RAY_VERSION}."):
        raise RuntimeError(
            f"Ray {version('ray')} is not verified to start without metadata queries. "
            f"Install Ray {VERIFIED_RAY_VERSION}."
        )
    environment = LOOPBACK_ENVIRONMENT | {
        "RAY_USAGE_STATS_ENABLED": "0",
        # Other users of this machine can reach loopback. Ray would save its own token in ~/.ray.
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
    # Not under pytest's temporary directory, because a Unix socket's path must be short.
    with (
        tempfile.TemporaryDirectory() as log_directory,
        patch.dict(os.environ, environment, RAY_TMPDIR=log_directory),
        # No option prevents the dashboard process. `patch` raises if this method does not exist.
        patch("ray._private.node.Node.start_api_server"),
    ):
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        try:
            for _ in range(2):
                cluster.add_node(
                    include_dashboard=False,
                    object_store_memory=OBJECT_STORE_BYTES,
                    resources={"TPU": 0},  # Skips TPU detection.
                )
            yield cluster.address
        finally:
            cluster.shutdown()
