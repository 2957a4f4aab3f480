"""For tests/onnx: `run_openvino.py MODEL INPUT...` writes INPUT.outputs for each safetensors file."""

import sys

import numpy
import openvino
from safetensors.numpy import load_file, save_file


def main(model: str, *inputs: str) -> None:
    # By default, OpenVINO computes in bf16 on a processor that has it.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    compiled = openvino.Core().compile_model(model, "CPU", settings)
    for path in inputs:
        outputs = compiled(load_file(path))
        named = {name: numpy.array(value) for port, value in outputs.items() for name in port.names}
        save_file(named, f"{path}.outputs")


if __name__ == "__main__":
    main(*sys.argv[1:])
