"""Resolution of model files: in a local directory, in the Hugging Face cache, or by download."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from funscene.scene.errors import ModelError

DINOV2 = "facebook/dinov2-small"
DETR = "facebook/detr-resnet-50"
HEAD_WEIGHTS = Path(__file__).with_name("weights") / "head.safetensors"
VISION_FILES = ("config.json", "preprocessor_config.json", "model.safetensors")
MODEL_FILE_PATTERNS = ("*.json", "*.txt", "*.jinja", "*.model", "*.safetensors")  # No pickles.
# When huggingface_hub 2.10 opens a connection, a timeout above 2**31 ms overflows in `select`.
MAX_TIMEOUT_S = 2_000_000
# The commit of each default model, so that an upstream change cannot alter results. Any other model
# is downloaded from its main branch.
PINNED_REVISIONS = {
    DINOV2: "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    DETR: "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "Xenova/all-MiniLM-L6-v2": "751bff37182d3f1213fa05d7196b954e230abad9",
    "facebook/sam-vit-base": "70c1a07f894ebb5b307fd9eaaee97b9dfc16068f",
    "IDEA-Research/grounding-dino-tiny": "a2bb814dd30d776dcf7e30523b00659f4f141c71",
    "openai/clip-vit-base-patch16": "57c216476eefef5ab752ec549e440a49ae4ae5f3",
    "google-bert/bert-base-uncased": "86b5e0934494bd15c9632b12f734a8a67f723594",
}


def locate_model_files(
    name: str,
    required_files: Sequence[str],
    models_directory: Path | None = None,
    optional_files: Sequence[str] = (),
) -> Path:
    """Return the directory that contains the `required_files` of the model `name`.

    `name` is a Hugging Face repository id or a directory. With `models_directory`, the model must
    be in the subdirectory named as the repository is without its owner, and no request is made.
    Otherwise the Hub is contacted only if the cache lacks a required file, and the download also
    fetches any `optional_files`. Both lists hold glob patterns, except that `required_files[0]`
    must be a literal path. Raises `ModelError` if a required file cannot be obtained.
    """
    name_as_path = Path(name).expanduser()
    if name_as_path.is_dir():
        return _validate_model_directory(name, name_as_path, required_files)
    if models_directory is not None:
        directory = Path(models_directory).expanduser() / name_as_path.name
        return _validate_model_directory(name, directory, required_files)
    try:
        directory_in_cache = _find_cached_snapshot(name, required_files)
        return directory_in_cache or _download_snapshot(name, required_files, optional_files)
    except Exception as error:  # The Hub client raises the types of several HTTP libraries.
        reason = (str(error).strip() or repr(error)).splitlines()[0]
        raise ModelError(
            f"Could not download the model {name}: {reason}\n"
            "Check the connection, or download it on another machine and pass its parent "
            "directory as --models or FUNSCENE_MODELS."
        ) from error


def locate_model(name: str, models_directory: Path | None = None) -> Path:
    """Return the directory of a transformers model whose file names are not known in advance.

    The parameters are those of `locate_model_files`. The model must have safetensors weights.
    """
    required_files = ("config.json", "*.safetensors")
    return locate_model_files(name, required_files, models_directory, MODEL_FILE_PATTERNS)


def _validate_model_directory(name: str, directory: Path, required_files: Sequence[str]) -> Path:
    if missing_files := _find_missing_files(directory, required_files):
        revision = PINNED_REVISIONS.get(name)
        revision_option = f" --revision {revision}" if revision else ""
        raise ModelError(
            f"{directory} lacks {', '.join(missing_files)}.\n"
            f"Fetch the model with: hf download {name}{revision_option} --local-dir {directory}"
        )
    return directory


def _find_cached_snapshot(name: str, required_files: Sequence[str]) -> Path | None:
    """Return the snapshot directory if the cache has all `required_files`. Makes no request."""
    from huggingface_hub import try_to_load_from_cache

    path = try_to_load_from_cache(name, required_files[0], revision=PINNED_REVISIONS.get(name))
    if not isinstance(path, str):
        return None
    directory = _get_snapshot_directory(path, required_files[0])
    return None if _find_missing_files(directory, required_files) else directory


def _download_snapshot(
    name: str, required_files: Sequence[str], optional_files: Sequence[str]
) -> Path:
    """List the repository, download each matching file, and return the snapshot directory."""
    from huggingface_hub import constants, hf_hub_download, model_info

    # These hold the environment variables of the same names, which override any argument.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_TIMEOUT_S)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, MAX_TIMEOUT_S)
    revision = PINNED_REVISIONS.get(name)
    repository = model_info(name, revision=revision, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT)
    file_names = [sibling.rfilename for sibling in repository.siblings or []]
    for pattern in required_files:
        if not any(fnmatchcase(file_name, pattern) for file_name in file_names):
            raise FileNotFoundError(f"its repository has no {pattern}")
    # `_find_cached_snapshot` looks up this file, so it is downloaded last, which
    # `snapshot_download` cannot guarantee. An interrupted download is then resumed.
    marker_file = required_files[0]
    patterns = [*required_files, *optional_files]
    for file_name in file_names:
        if file_name != marker_file and any(fnmatchcase(file_name, glob) for glob in patterns):
            hf_hub_download(name, file_name, revision=revision or repository.sha)
    # For an unpinned model, a download by branch also stores the branch's commit in the cache.
    marker_path = hf_hub_download(name, marker_file, revision=revision)
    directory = _get_snapshot_directory(marker_path, marker_file)
    if missing_files := _find_missing_files(directory, required_files):
        raise FileNotFoundError(f"{directory} lacks {', '.join(missing_files)}")
    return directory


def _get_snapshot_directory(cached_path: str, file_name: str) -> Path:
    """Return `cached_path` without its suffix `file_name`, which may include subdirectories."""
    return Path(cached_path).parents[len(PurePosixPath(file_name).parts) - 1]


def _find_missing_files(directory: Path, patterns: Sequence[str]) -> list[str]:
    """Return the `patterns` that match no file in `directory`."""
    return [pattern for pattern in patterns if not any(map(Path.is_file, directory.glob(pattern)))]
