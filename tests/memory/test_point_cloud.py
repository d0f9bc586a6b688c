"""Reading and writing `cloud.ply`."""

import numpy as np
import pytest

from funscene.memory.point_cloud import POINT_DTYPE, create_points, read_cloud, write_cloud
from tests.support.released_scene import extract_released_scene

FOREIGN_PLY = b"""ply
format ascii 1.0
element vertex 1
property float x
property float y
property float z
end_header
1 2 3
"""


@pytest.fixture
def points():
    generator = np.random.default_rng(0)
    cloud = create_points(
        generator.normal(5e6, 1, (20, 3)),
        generator.normal(size=(20, 3)),
        generator.integers(0, 256, (20, 3)),
    )
    cloud["node"] = np.arange(20)
    return cloud


@pytest.mark.parametrize("selection", [slice(0), slice(1), slice(None), slice(None, None, 3)])
def test_round_trip_is_lossless(points, tmp_path, selection):
    write_cloud(tmp_path / "cloud.ply", points[selection])
    cloud = read_cloud(tmp_path / "cloud.ply")
    assert cloud.dtype == POINT_DTYPE and np.array_equal(cloud, points[selection])


def test_written_file_is_identical_to_released_format(tmp_path):
    released_path = extract_released_scene(tmp_path / "scene") / "cloud.ply"
    write_cloud(tmp_path / "cloud.ply", read_cloud(released_path))
    assert (tmp_path / "cloud.ply").read_bytes() == released_path.read_bytes()


def test_cloud_stays_valid_after_file_is_overwritten(points, tmp_path):
    write_cloud(tmp_path / "cloud.ply", points)
    cloud = read_cloud(tmp_path / "cloud.ply")
    write_cloud(tmp_path / "cloud.ply", points[::-1])
    assert np.array_equal(cloud, points)


@pytest.mark.parametrize(
    "corrupt",
    [
        pytest.param(lambda data: b"", id="empty"),
        pytest.param(lambda data: FOREIGN_PLY, id="foreign"),
        pytest.param(lambda data: data[:150], id="truncated header"),
        pytest.param(lambda data: data[:-1], id="truncated data"),
        pytest.param(lambda data: data.replace(b"vertex 20", b"vertex 19"), id="count too low"),
        pytest.param(lambda data: data.replace(b"vertex 20", b"vertex -1"), id="negative count"),
        pytest.param(lambda data: data.replace(b" 20\n", b" %d\n" % 10**30), id="huge count"),
        pytest.param(lambda data: data.replace(b"vertex", b"points"), id="other element"),
        pytest.param(lambda data: data.replace(b"int node", b"float node"), id="other type"),
        pytest.param(lambda data: data.replace(b"int node", b"list int int node"), id="list"),
        pytest.param(lambda data: data.replace(b"double x", b"double \xff"), id="non-ASCII"),
    ],
)
def test_foreign_or_damaged_file_gives_empty_cloud(points, tmp_path, corrupt):
    path = tmp_path / "cloud.ply"
    write_cloud(path, points)
    path.write_bytes(corrupt(path.read_bytes()))
    cloud = read_cloud(path)
    assert cloud.dtype == POINT_DTYPE and len(cloud) == 0
