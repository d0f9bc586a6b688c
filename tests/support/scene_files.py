"""Snapshots of the files in a scene directory, for asserting that they are unchanged."""


def read_scene_files(scene_directory):
    """Return {relative path: bytes} for every file in `scene_directory` outside its cache."""
    paths = (path.relative_to(scene_directory) for path in scene_directory.rglob("*"))
    return {
        path: (scene_directory / path).read_bytes()
        for path in paths
        if (scene_directory / path).is_file() and path.parts[0] != "cache"
    }
