from funscene.app.batch.captures import find_captures
from funscene.scene.progress import Progress


def find_captures_among(root, *file_names):
    """Create empty files under `root`, and return each capture's relative path by scene name."""
    for name in file_names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    captures = find_captures(root, root / "scenes", Progress())
    return {name: path.relative_to(root).as_posix() for name, path in captures.items()}


def test_archives_bags_and_directories_are_found(tmp_path):
    captures = find_captures_among(
        tmp_path,
        *("hall.r3d", "run_1.bag", "run_2.bag", "one.sens", "notes.txt"),
        *("day/a.mcap", "day/b.mcap", "split/x_0.bag", "split/x_1.bag"),
        *("net/net.sens", "net/labels.zip", "scenes/old.zip", "up/stairs/frame-0.pose.txt"),
    )
    assert captures == {
        "run_1": "run_1.bag",
        "run_2": "run_2.bag",
        "day_a": "day/a.mcap",
        "day_b": "day/b.mcap",
        "hall": "hall.r3d",
        "one": "one.sens",
        "split": "split",
        "net": "net",
        "up_stairs": "up/stairs",
    }


def test_scene_names_are_unique_ignoring_case(tmp_path):
    file_names = "a_b.zip", "a/b.zip", "A_B.bag", "a_b/frame-0.pose.txt"
    assert len({name.casefold() for name in find_captures_among(tmp_path, *file_names)}) == 4


def test_benchmark_scenes_get_the_names_that_eval_expects(tmp_path):
    videos = "0kitchen/video0", "1bath/video0", "1bath/video1"
    file_names = [f"{video}/{name}" for video in videos for name in ("images.txt", "rgb/0.jpg")]
    file_names += ["dev/420683/42445132/lowres_wide/0.png", "scans/0.ply"]
    captures = find_captures_among(tmp_path, *file_names)
    assert list(captures) == ["0kitchen", "1bath_video0", "1bath_video1", "420683_42445132"]
