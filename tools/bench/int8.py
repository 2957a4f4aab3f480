"""Our int8 files beside their fp32 files, and beside what ONNX Runtime's quantizer makes of the same layers.

That quantizer gets the settings that are fastest on x86, and may also quantize every operator between the
layers. It is calibrated on noise, so only its file's size and speed are of interest. When ONNX Runtime loads
that file, it also quantizes some of the layers that were to stay in float. So the file is timed twice: with
the same layers in int8 as ours, and as the runtime loads it by default.
"""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import onnx
import onnxruntime
import torch
from onnxruntime import quantization

from bench.onnx_export import images_per_second, session_options
from bench.rounds import median_ratio, take_turns
from peer import PROGRAMS, output_of

LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
INTEGER_LAYERS = ("QLinearConv", "QGemm", "QLinearMatMul", "MatMulIntegerToFloat")
QUANTIZING_ON_LOAD = ("WeightBiasQuantization",)


class Noise:
    """A reader of calibration data for ONNX Runtime's quantizer."""

    def __init__(self, shape: Sequence[int]) -> None:
        self.batches = ({"images": torch.randn(*shape).numpy()} for _ in range(2))

    def get_next(self) -> dict[str, object] | None:
        batch = next(self.batches, None)
        return None if batch is None else dict(batch)


def float_layers(fp32: Path, int8: Path) -> list[str]:
    """The names that the layers which we left in float have in the fp32 file."""
    ours = onnx.load(int8).graph
    dequantized = {node.output[0] for node in ours.node if node.op_type == "DequantizeLinear"}
    in_float = {
        node.name for node in ours.node if node.op_type in LAYERS and node.input[1] not in dequantized
    }
    return [node.name for node in onnx.load(fp32).graph.node if node.name in in_float]


def integer_layers(file: Path, disabled: Sequence[str] = ()) -> int:
    """How many layers ONNX Runtime computes in integers, once it has optimised the graph."""
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(file.with_suffix(".optimized"))
    options.log_severity_level = 3  # It warns that such a file suits only this processor.
    onnxruntime.InferenceSession(file, options, disabled_optimizers=list(disabled))
    nodes = onnx.load(options.optimized_model_filepath).graph.node
    return sum(node.op_type in INTEGER_LAYERS for node in nodes)


def compare_files(title: str, fp32: Path, int8: Path, threads: int, rounds: int) -> None:
    shape = [side.dim_value or 1 for side in onnx.load(fp32).graph.input[0].type.tensor_type.shape.dim]
    theirs = int8.with_name("peer.onnx")
    sides: dict[str, tuple[Path, Sequence[str]]] = {
        "dtengine": (int8, ()),
        "the quantizer, same layers": (theirs, QUANTIZING_ON_LOAD),
        "the quantizer, as loaded": (theirs, ()),
        "fp32": (fp32, ()),
    }
    logging.disable(logging.WARNING)  # The quantizer warns of each tensor that is no float.
    quantization.quantize_static(
        fp32,
        theirs,
        Noise(shape),
        per_channel=True,
        reduce_range=True,
        activation_type=quantization.QuantType.QUInt8,
        nodes_to_exclude=float_layers(fp32, int8),
    )
    images = torch.randn(*shape)
    sessions = {
        side: onnxruntime.InferenceSession(file, session_options(threads), disabled_optimizers=list(disabled))
        for side, (file, disabled) in sides.items()
    }
    measures = {side: partial(images_per_second, session, images) for side, session in sessions.items()}
    speeds = take_turns(f"{title}, batch 1, {threads} threads: images/s", measures, rounds)
    for side, (file, disabled) in sides.items():
        print(
            f"{title}, {side}: ours has {median_ratio(speeds['dtengine'], speeds[side]):.2f} of its speed; "
            f"its size is {file.stat().st_size / fp32.stat().st_size:.3f} of fp32's, and it has "
            f"{integer_layers(file, disabled)} layers in integers",
            flush=True,
        )


def compare_int8(runs: Sequence[Path], folder: Path, threads: int, rounds: int) -> None:
    onnxruntime.disable_telemetry_events()
    torch.manual_seed(0)
    fp32, int8 = folder / "fp32.onnx", folder / "int8.onnx"
    for run in runs:
        output_of(PROGRAMS / "dtengine", "export", run, "--out", fp32)
        scores = output_of(PROGRAMS / "dtengine", "export", run, "--out", int8, "--int8")
        print(f"{run.name}: {scores}", end="", flush=True)
        compare_files(run.name, fp32, int8, threads, rounds)
