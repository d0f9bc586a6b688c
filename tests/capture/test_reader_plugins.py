"""Third-party readers, registered through the entry point group `funscene.readers`."""

import shutil

import numpy as np
import pytest
from PIL import Image

import funscene
from funscene.capture.reader_registry import load_readers, open_capture
from funscene.scene.errors import CaptureError
from tests.support import raycast_room
from tests.support.writers import WRITERS


@pytest.fixture
def install_reader(tmp_path, monkeypatch):
    """A function that registers a module as a reader, through distribution metadata."""

    def install_module(module_name):
        metadata_directory = tmp_path / "site" / "reader_plugin-1.dist-info"
        metadata_directory.mkdir(parents=True)
        (metadata_directory / "METADATA").write_text("Name: reader-plugin\nVersion: 1\n")
        (metadata_directory / "entry_points.txt").write_text(
            f"[funscene.readers]\nplugin = {module_name}\n"
        )
        monkeypatch.syspath_prepend(metadata_directory.parent)
        load_readers.cache_clear()

    yield install_module
    load_readers.cache_clear()


def test_plugin_on_released_interface_matches_built_in_reader(install_reader, tmp_path):
    path = WRITERS["plain"](tmp_path / "scan").path
    expected = open_capture(path)
    install_reader("tests.support.third_party_reader")
    actual = open_capture(path)
    assert (expected.layout, actual.layout) == ("plain", "third-party")
    for actual_source, expected_source in zip(actual.frames, expected.frames, strict=True):
        assert actual_source.name == expected_source.name
        assert actual_source.lens == expected_source.lens
        assert np.array_equal(actual_source.pose, expected_source.pose)
        assert np.array_equal(actual_source.read_rgb(), expected_source.read_rgb())
        assert np.array_equal(actual_source.read_depth_m(), expected_source.read_depth_m())


def test_plugin_reads_per_frame_files_and_reports_missing_ones(install_reader, tmp_path):
    recorder = funscene.Recorder(tmp_path / "scan")
    for pose in raycast_room.create_camera_path()[:2]:
        frame = raycast_room.render_frame(pose)
        recorder.add(frame.rgb, frame.depth_m, pose, raycast_room.INTRINSICS)
    (recorder.path / "depth" / "000001.png").unlink()
    (recorder.path / "confidence").mkdir()
    zero_confidence = Image.fromarray(np.zeros(frame.depth_m.shape, np.uint8))
    zero_confidence.save(recorder.path / "confidence" / "000000.png")
    install_reader("tests.support.third_party_reader")

    capture = open_capture(recorder.path)
    (source,) = capture.frames
    assert capture.layout == "third-party"
    assert capture.skipped == ["000001 has no depth file"]
    assert np.allclose(source.lens.matrix, raycast_room.INTRINSICS)
    assert source.read_depth_m().any() and not source.load_frame().depth_m.any()

    shutil.rmtree(recorder.path / "intrinsics")
    with pytest.raises(CaptureError, match="scan has no intrinsics"):
        open_capture(recorder.path)


def test_unimportable_plugin_is_named_in_error(install_reader, tmp_path):
    install_reader("missing_reader_module")
    with pytest.raises(CaptureError, match="missing_reader_module"):
        open_capture(tmp_path)
