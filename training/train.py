"""Train a network for a given time: on labels alone, or with --teacher or --cache by distillation.

python -m training.train ARCHITECTURE OUTPUT --seconds N --datasets DIRECTORY...

Writes OUTPUT/weights.safetensors. A run resumes from OUTPUT/checkpoint.safetensors if it exists.
"""

import argparse
import math
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download

from training.batches import Batch, BatchStream, ViewSettings, load_batches
from training.cache_teacher import read_cached_batches
from training.dataset import add_dataset_arguments, read_split
from training.distillation import MOSAIC_PROBABILITY, add_teacher_outputs
from training.inference import select_device
from training.network import ARCHITECTURES, DetectionNetwork
from training.trainer import Trainer
from training.weights import copy_weights, load_network, save_network

DINOV2_REPOSITORIES = {"teacher": "facebook/dinov2-base", "student": "facebook/dinov2-small"}
MOBILENET_REPOSITORY = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
TEACHER_TRANSFORMER_RATE, STUDENT_TRANSFORMER_RATE = 5e-5, 1.3e-4
TEACHER_DEGRADATION_PROBABILITY = 0.35  # in distillation, a teacher sees undegraded views
LOG_INTERVAL_SECONDS = 20


def locate_weights(repository: str, model_directory: Path | None) -> Path:
    if model_directory:
        return model_directory / repository.partition("/")[2] / "model.safetensors"
    return Path(hf_hub_download(repository, "model.safetensors"))


def create_network(arguments: argparse.Namespace) -> DetectionNetwork:
    network = DetectionNetwork(ARCHITECTURES[arguments.architecture])
    if arguments.initial_weights:
        copy_weights(load_network(arguments.initial_weights), network)
    elif repository := DINOV2_REPOSITORIES.get(arguments.architecture):
        network.load_backbones(
            locate_weights(repository, arguments.models),
            locate_weights(MOBILENET_REPOSITORY, arguments.models),
        )
    return network


def move_network(network: DetectionNetwork, device: torch.device) -> DetectionNetwork:
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def compile_transformer(network: DetectionNetwork) -> None:
    for block in network.transformer.blocks:
        block.compile(dynamic=False)


def create_batches(arguments: argparse.Namespace, device: torch.device) -> Iterator[Batch]:
    categories = ARCHITECTURES[arguments.architecture].categories
    if arguments.cache:
        return read_cached_batches(arguments.cache, categories, device)
    photos = read_split(arguments, "train")
    if not arguments.teacher:
        settings = ViewSettings(
            arguments.batch_size, arguments.view_size, TEACHER_DEGRADATION_PROBABILITY
        )
        return load_batches(BatchStream(photos, categories, settings), arguments.workers, device)
    teacher = move_network(load_network(arguments.teacher), device).requires_grad_(False)
    if teacher.config.categories != categories:
        raise SystemExit(f"The categories of {arguments.teacher} differ from the student's.")
    if arguments.compile:
        compile_transformer(teacher)
    settings = ViewSettings(
        arguments.batch_size, arguments.view_size, mosaic_probability=MOSAIC_PROBABILITY
    )
    batches = load_batches(BatchStream(photos, categories, settings), arguments.workers, device)
    return add_teacher_outputs(batches, teacher, arguments.output)


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("architecture", choices=ARCHITECTURES)
    parser.add_argument("output", type=Path)
    add_dataset_arguments(parser)
    parser.add_argument("--seconds", type=float, required=True, help="including earlier runs")
    teacher_source = parser.add_mutually_exclusive_group()
    teacher_source.add_argument("--teacher", type=Path, help="the teacher's weights")
    teacher_source.add_argument("--cache", type=Path, help="the output of training.cache_teacher")
    parser.add_argument("--initial-weights", type=Path, help="may lack some categories")
    parser.add_argument("--models", type=Path, help="has NAME/model.safetensors; default: the hub")
    parser.add_argument("--batch-size", type=int, default=24)
    parser.add_argument("--view-size", type=int, nargs=2, default=ViewSettings.size_wh)
    parser.add_argument("--workers", type=int, default=max(0, min(os.cpu_count() or 1, 16) - 3))
    parser.add_argument("--checkpoint-seconds", type=float, default=180)
    parser.add_argument("--compile", action="store_true", help="use torch.compile")
    return parser.parse_args(argv)


def main(argv: Sequence[str] | None = None) -> None:
    arguments = parse_arguments(argv)
    device = select_device()
    torch.set_float32_matmul_precision("high" if device.type == "cuda" else "highest")
    torch.manual_seed(0)
    is_teacher = arguments.architecture == "teacher"
    trainer = Trainer(
        move_network(create_network(arguments), device),
        TEACHER_TRANSFORMER_RATE if is_teacher else STUDENT_TRANSFORMER_RATE,
    )
    checkpoint_path = arguments.output / "checkpoint.safetensors"
    if checkpoint_path.exists():
        trainer.load_checkpoint(checkpoint_path)
    if arguments.compile:
        compile_transformer(trainer.network)
    torch.manual_seed(trainer.step_count)  # a resumed run draws new views
    batches = create_batches(arguments, device)

    start_time = time.monotonic() - trainer.elapsed_seconds
    last_log_seconds = last_checkpoint_seconds = trainer.elapsed_seconds
    history = []
    while trainer.elapsed_seconds < arguments.seconds:
        history.append(trainer.run_step(next(batches), trainer.elapsed_seconds / arguments.seconds))
        seconds = trainer.elapsed_seconds = time.monotonic() - start_time
        is_finished = seconds >= arguments.seconds
        is_checkpoint_due = seconds - last_checkpoint_seconds > arguments.checkpoint_seconds
        if is_finished or is_checkpoint_due or seconds - last_log_seconds > LOG_INTERVAL_SECONDS:
            means = {x: torch.stack([row[x] for row in history]).mean().item() for x in history[0]}
            summary = ", ".join(f"{name} {mean:.3f}" for name, mean in means.items())
            print(f"{seconds:.0f} s, step {trainer.step_count}: {summary}", flush=True)
            if not math.isfinite(sum(means.values())):
                raise SystemExit(f"The loss is not finite at step {trainer.step_count}.")
            history, last_log_seconds = [], seconds
        if is_finished or is_checkpoint_due:
            save_network(trainer.averaged_network, arguments.output / "weights.safetensors")
            trainer.save_checkpoint(checkpoint_path)
            last_checkpoint_seconds = seconds


if __name__ == "__main__":
    main()
