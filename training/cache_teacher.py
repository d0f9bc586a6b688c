"""Cache augmented views with a teacher's outputs, so that a CPU can reuse them in many epochs.

python -m training.cache_teacher TEACHER CACHE --datasets DIRECTORY... [--views N]
"""

import argparse
import json
import random
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file

from training.batches import Batch, BatchStream, ViewSettings, load_batches
from training.dataset import add_dataset_arguments, read_split
from training.distillation import MOSAIC_PROBABILITY, add_teacher_outputs
from training.inference import select_device
from training.weights import load_network, read_metadata, save_atomically

BATCH_FILE_PATTERN = "batch-*.safetensors"


def read_cached_batches(
    directory: Path, categories: Sequence[str], device: torch.device
) -> Iterator[Batch]:
    """Yield the batches in `directory` endlessly, in a new random order each epoch."""
    paths = sorted(directory.glob(BATCH_FILE_PATTERN))
    if not paths:
        raise SystemExit(f"{directory} has no {BATCH_FILE_PATTERN}. Run training.cache_teacher.")
    if json.loads(read_metadata(paths[0])["categories"]) != list(categories):
        raise SystemExit(f"The categories cached in {directory} differ from the student's.")
    while True:
        for path in random.sample(paths, len(paths)):
            yield load_file(path, str(device))


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("teacher", type=Path)
    parser.add_argument("cache", type=Path, help="3.5 MB a view; existing views are kept")
    add_dataset_arguments(parser)
    parser.add_argument("--views", type=int, default=8000)
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--view-size", type=int, nargs=2, default=ViewSettings.size_wh)
    arguments = parser.parse_args(argv)

    device = select_device()
    teacher = load_network(arguments.teacher).to(device)
    first_index = len(list(arguments.cache.glob(BATCH_FILE_PATTERN)))
    torch.manual_seed(first_index)
    settings = ViewSettings(
        arguments.batch_size, arguments.view_size, mosaic_probability=MOSAIC_PROBABILITY
    )
    stream = BatchStream(read_split(arguments, "train"), teacher.config.categories, settings)
    batches = add_teacher_outputs(load_batches(stream, 0, device), teacher, arguments.cache)
    metadata = {"categories": json.dumps(teacher.config.categories)}
    for index in range(first_index, arguments.views // arguments.batch_size):
        path = arguments.cache / BATCH_FILE_PATTERN.replace("*", f"{index:06d}")
        save_atomically(next(batches), path, metadata)


if __name__ == "__main__":
    main()
