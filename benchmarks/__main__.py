"""Time every feature through each interface. The results are in docs/performance.md.

python -m benchmarks REDKITCHEN [BENCHMARK ...]
"""

import argparse
import os
import tempfile
from importlib import import_module
from pathlib import Path

# Each is a module that defines `run_benchmark(capture_path, temporary_directory)`.
BENCHMARK_NAMES = ("building", "live_scan", "asking", "page", "fusion", "model_calls", "scaling")


def main() -> None:
    """Run the benchmarks named on the command line, in one shared temporary directory."""
    parser = argparse.ArgumentParser(description=__doc__)
    valid_names = ", ".join(BENCHMARK_NAMES)
    parser.add_argument("capture", type=Path, help="a capture in the 7-Scenes format")
    parser.add_argument("benchmarks", nargs="*", help=f"any of: {valid_names} (default: all)")
    arguments = parser.parse_args()
    if unknown_names := set(arguments.benchmarks) - set(BENCHMARK_NAMES):
        parser.error(f"unknown benchmark {unknown_names.pop()!r}: expected one of {valid_names}")
    print(f"{os.cpu_count()} cores")
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name in arguments.benchmarks or BENCHMARK_NAMES:
            print(f"\n== {name}", flush=True)
            module = import_module(f"benchmarks.{name}")
            module.run_benchmark(arguments.capture, Path(temporary_directory))


if __name__ == "__main__":
    main()
