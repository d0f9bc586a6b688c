"""Divides the cores, memory and GPUs of one or more nodes among the workers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

CPUS_PER_WORKER = 2
MEMORY_BYTES_PER_WORKER = 2 * 2**30
FRACTION_STEPS = 10_000  # Ray's resolution for fractional resources is 0.0001.


@dataclass(frozen=True)
class Resources:
    """What a node has, or a worker reserves. `cpus` and `gpus` may be fractional."""

    cpus: float
    gpus: float = 0
    memory_bytes: float = 0


def allocate_workers(
    nodes: Sequence[Resources], job_count: int, requested_worker_count: int | None
) -> tuple[int, Resources]:
    """Return the number of workers to start on `nodes`, and the reservation of each.

    The default is one worker for each `CPUS_PER_WORKER` cores and `MEMORY_BYTES_PER_WORKER`, and at
    most one for each GPU. Only nodes with a GPU are used, if there are any. A larger
    `requested_worker_count` gets fractions of cores and GPUs. The result is at most `job_count`.
    """
    nodes = [node for node in nodes if node.cpus]
    gpu_nodes = [node for node in nodes if node.gpus]
    nodes = gpu_nodes or nodes
    if not nodes:  # An autoscaling cluster that has no worker node yet.
        return min(requested_worker_count or 1, job_count), Resources(CPUS_PER_WORKER)

    default_reservation = Resources(CPUS_PER_WORKER, 1 if gpu_nodes else 0, MEMORY_BYTES_PER_WORKER)
    default_count = sum(max(1, _count_worker_slots(node, default_reservation)) for node in nodes)
    worker_count = min(requested_worker_count or default_count, job_count)

    def compute_fraction(total_units: float) -> float:
        """Return the fraction of one core or GPU that each worker gets."""
        workers_per_unit = math.ceil(worker_count / total_units)
        return max(1, FRACTION_STEPS // workers_per_unit) / FRACTION_STEPS

    def is_feasible(reservation: Resources) -> bool:
        return sum(_count_worker_slots(node, reservation) for node in nodes) >= worker_count

    gpus = compute_fraction(sum(node.gpus for node in nodes)) if gpu_nodes else 0
    cpus: float = CPUS_PER_WORKER
    if not is_feasible(Resources(cpus, gpus)):
        cpus = compute_fraction(sum(node.cpus for node in nodes))
    reservation = Resources(cpus, gpus, MEMORY_BYTES_PER_WORKER)
    return worker_count, reservation if is_feasible(reservation) else Resources(cpus, gpus)


def _count_worker_slots(node: Resources, reservation: Resources) -> int:
    amounts = (
        (node.cpus, reservation.cpus),
        (node.gpus, reservation.gpus),
        (node.memory_bytes, reservation.memory_bytes),
    )
    return int(min(available / required for available, required in amounts if required))
