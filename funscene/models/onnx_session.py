"""ONNX Runtime sessions, with telemetry disabled."""

import os
from pathlib import Path
from typing import Any

CPU_PROVIDER = "CPUExecutionProvider"
CUDA_PROVIDER = "CUDAExecutionProvider"


def import_onnxruntime() -> Any:
    """Return the module. Its official builds otherwise send telemetry as soon as it is imported."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def has_cuda_provider() -> bool:
    """Return whether the installed build is `onnxruntime-gpu`."""
    return CUDA_PROVIDER in import_onnxruntime().get_available_providers()


def create_session(model_path: Path, allow_gpu: bool = False) -> Any:
    """Return an `InferenceSession` for the ONNX file `model_path`.

    With `allow_gpu`, it runs on CUDA if that is available. Like torch and NumPy, it uses at most
    `OMP_NUM_THREADS` threads, which is how batch workers share the cores.
    """
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    if (thread_count := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        options.intra_op_num_threads = int(thread_count)
    # Other threads work between calls, so the session's must not busy-wait.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers: list[Any] = [CPU_PROVIDER]
    if allow_gpu and has_cuda_provider():
        onnxruntime.preload_dlls()  # Finds the CUDA libraries that pip installed.
        # TF32 would change scores, and an exhaustive cuDNN search repeats for each crop size.
        cuda_options = {"use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}
        providers.insert(0, (CUDA_PROVIDER, cuda_options))
    return onnxruntime.InferenceSession(model_path, options, providers=providers)
