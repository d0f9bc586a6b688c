"""Reader for ScanNet++'s iPhone recordings, as distributed or as extracted by its toolkit.

pose_intrinsic_imu.json             by frame_N: aligned_pose (OpenCV axes), intrinsic for 1920x1440
rgb.mkv and depth.bin, or rgb/frame_N.jpg and depth/frame_N.png
"""

from dataclasses import replace
from functools import partial

from funscene.capture.capture import Capture, FrameSource, ImageLoader, gather, paired
from funscene.capture.depth_bin import DepthBinReader
from funscene.capture.files import PICTURE, by_stem, key_of, read_depth_m, read_json, read_rgb
from funscene.capture.lens import Lens
from funscene.capture.poses import Z_UP, validate_pose
from funscene.capture.tree import File, Folder
from funscene.capture.video import VideoReader
from funscene.scene.errors import FrameError
from funscene.scene.settings import CaptureOptions

LAYOUT = "scannet++"
VIDEO_SIZE = (1920, 1440)


def recognises(directory: Folder) -> bool:
    """Match `pose_intrinsic_imu.json`."""
    return bool(directory.find_file("pose_intrinsic_imu.json"))


def read(directory: Folder, options: CaptureOptions) -> Capture:
    """Read `directory`, preferring extracted images to the video and `depth.bin`."""
    pose_file = directory.need_file("pose_intrinsic_imu.json")
    with pose_file.wrap_parse_errors("poses"):
        cameras = {
            int(name.rpartition("_")[2]): fields for name, fields in read_json(pose_file).items()
        }
    color_files = _index_images(directory.folder("rgb"))
    depth_files = _index_images(directory.folder("depth"))
    video: VideoReader | None = None
    depth_bin: DepthBinReader | None = None
    if not color_files:
        video = VideoReader(directory.need_file("rgb.mkv", "rgb.mp4"), len(cameras))
    if not depth_files:
        depth_bin = DepthBinReader(directory.need_file("depth.bin"), len(cameras))

    def create_frame(index: int) -> FrameSource:
        name = f"frame_{index:06d}"
        if video and index >= len(video):
            raise FrameError(f"the video has no frame {index}")
        rgb_loader: ImageLoader = (
            partial(video.read_rgb, index)
            if video
            else partial(read_rgb, color_files[key_of(name)])
        )
        depth_loader: ImageLoader = (
            partial(depth_bin.read_depth_m, index)
            if depth_bin
            else partial(read_depth_m, paired(depth_files, key_of(name), name, "depth"))
        )
        lens = Lens.of(cameras[index]["intrinsic"])
        if abs(lens.cx / VIDEO_SIZE[0] - 0.5) < 0.1:  # the intrinsics are for the video's size
            lens = replace(lens, size_wh=VIDEO_SIZE)
        pose = validate_pose(cameras[index]["aligned_pose"], f"{name} in {pose_file.place}")
        return FrameSource(name, lens, pose, rgb_loader, depth_loader)

    # The toolkit may extract only some of the colour images.
    indices = [
        index for index in sorted(cameras) if video or key_of(f"frame_{index}") in color_files
    ]
    return Capture(*gather(indices, create_frame), Z_UP)


def _index_images(directory: Folder | None) -> dict[object, File]:
    return by_stem(directory.files(PICTURE)) if directory else {}
