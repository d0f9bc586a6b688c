"""Export a calibrated network to ONNX, with float16 storage and float32 arithmetic.

python -m training.export WEIGHTS OUTPUT.onnx [--exclude CATEGORY...]
"""

import argparse
import json
from collections.abc import Collection
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import numpy_helper

from training.inference import CalibratedNetwork, InputGeometry
from training.network import COARSE_STRIDE, DetectionNetwork
from training.weights import copy_weights, load_network

OPSET_VERSION = 20
MIN_FLOAT16_ELEMENTS = 4096  # smaller tensors, such as biases, stay in float32


def exclude_categories(network: DetectionNetwork, excluded: Collection[str]) -> DetectionNetwork:
    if unknown := set(excluded) - set(network.config.categories):
        raise ValueError(f"Cannot exclude {sorted(unknown)}: the network has no such categories.")
    groups = {
        group: kept
        for group, names in network.config.groups.items()
        if (kept := tuple(name for name in names if name not in excluded))
    }
    result = DetectionNetwork(replace(network.config, groups=groups))
    copy_weights(network, result)
    result.calibration = network.calibration
    return result.eval()


def store_as_float16(model: onnx.ModelProto) -> None:
    """Replace each large initializer with a float16 one and a Cast, which is folded at load."""
    casts = []
    for initializer in model.graph.initializer:
        array, name = numpy_helper.to_array(initializer), initializer.name
        if array.dtype == np.float32 and array.size >= MIN_FLOAT16_ELEMENTS:
            stored_name = f"{name}.float16"
            initializer.CopyFrom(numpy_helper.from_array(array.astype(np.float16), stored_name))
            casts.append(
                onnx.helper.make_node("Cast", [stored_name], [name], to=onnx.TensorProto.FLOAT)
            )
    nodes = [*casts, *model.graph.node]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)


def export_network(network: DetectionNetwork, path: Path, geometry: InputGeometry) -> None:
    multiple = geometry.size_multiple
    dynamic_axes = {
        0: torch.export.Dim("batch"),
        1: multiple * torch.export.Dim("rows", min=2, max=128),
        2: multiple * torch.export.Dim("columns", min=2, max=128),
    }
    program = torch.onnx.export(
        CalibratedNetwork(network).eval(),
        (torch.zeros(2, 3 * multiple, 5 * multiple, 3, dtype=torch.uint8),),
        input_names=["images"],
        output_names=["scores", "boxes", "features"],
        dynamic_shapes=(dynamic_axes,),
        opset_version=OPSET_VERSION,
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    # The exporter records stack traces, which contain local paths.
    for item in (graph, *graph.node, *graph.value_info, *graph.input, *graph.output):
        item.ClearField("metadata_props")
    store_as_float16(model)
    metadata = {
        "categories": network.config.categories,
        "feature_stride": COARSE_STRIDE,
        **asdict(geometry),
    }
    onnx.helper.set_model_props(model, {key: json.dumps(x) for key, x in metadata.items()})
    onnx.checker.check_model(model)
    onnx.save(model, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--exclude", nargs="*", default=[], help="categories that were not learned")
    parser.add_argument("--input-pixels", type=int, default=InputGeometry.input_pixels)
    arguments = parser.parse_args()
    network = load_network(arguments.weights)
    if not network.calibration:
        parser.error(f"{arguments.weights} has no calibration. Run training.calibrate first.")
    geometry = InputGeometry(arguments.input_pixels)
    export_network(exclude_categories(network, arguments.exclude), arguments.output, geometry)


if __name__ == "__main__":
    main()
