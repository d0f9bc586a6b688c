"""Mesa and Triton in one process. Each test uses a subprocess, since a failure is a segfault."""

import os
import subprocess
import sys
from ctypes.util import find_library
from importlib.util import find_spec

import pytest

from tests.support.environment import REPOSITORY_ROOT

pytestmark = [
    pytest.mark.skipif(find_spec("mujoco") is None, reason="requires the simulation extra"),
    pytest.mark.skipif(find_library("OSMesa") is None, reason="requires libosmesa6"),
]
# A build imports Triton through torch. It is absent from CPU-only installations.
IMPORT_TRITON = "import triton" if find_spec("triton") else ""
RENDER_IMAGE = """
from contextlib import closing
from funscene.sim.executor import KitchenArm
with closing(KitchenArm()) as arm:
    assert arm.look((0, 0, 1))[1].any()
"""


def run_with_osmesa(*arguments):
    """Run Python with `arguments` and MUJOCO_GL=osmesa, and assert that it succeeds."""
    result = subprocess.run(
        [sys.executable, "-X", "faulthandler", *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=REPOSITORY_ROOT,
        env=os.environ | {"MUJOCO_GL": "osmesa", "PYOPENGL_PLATFORM": "osmesa"},
        timeout=600,
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    "module_names",
    [
        "mujoco, funscene.sim",
        "mujoco, simulation",
        "funscene.sim, mujoco",
        "simulation, mujoco",
        "mujoco, simulation.render_demo, benchmarks.arm_tasks",
    ],
)
def test_import_order_does_not_crash(module_names):
    run_with_osmesa("-c", f"import {module_names}\n{IMPORT_TRITON}")


def test_torch_and_rendering_work_when_mujoco_is_imported_first():
    run_with_osmesa("-c", f"import mujoco, funscene.sim, torch._dynamo\n{RENDER_IMAGE}")


def test_rendering_works_without_torch_or_triton():
    # A None entry makes the import raise ModuleNotFoundError.
    block_imports = "import sys; sys.modules.update(torch=None, triton=None)"
    run_with_osmesa("-c", f"{block_imports}\n{RENDER_IMAGE}")


def test_render_rooms_command_writes_image(tmp_path):
    output_directory = tmp_path / "rooms"
    run_with_osmesa("-m", "simulation.render_rooms", output_directory, "--rooms", 1, "--views", 1)
    assert any(output_directory.rglob("*.jpg"))
