"""Times an ONNX file in OpenVINO or ONNX Runtime. It runs in the environment of tools/env/onnx.yml.

Each runtime is told the batch's size, and flushes denormal numbers, which random weights may give.
"""

import json
import sys
from functools import partial
from multiprocessing.connection import Connection

import numpy
from numpy.typing import NDArray

from bench.serving import Step, median_speed, serve
from bench.workloads import Setting


def openvino_step(file: str, images: NDArray[numpy.float32], setting: Setting) -> Step:
    import openvino

    core = openvino.Core()
    model = core.read_model(file)
    model.reshape(list(images.shape))
    options = {
        # By default, OpenVINO computes in bf16 on a processor that has it.
        "INFERENCE_PRECISION_HINT": {"fp32": "f32", "bf16": "bf16"}[setting.precision],
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": setting.threads,
        "ENABLE_HYPER_THREADING": True,  # Or it may use fewer threads than that.
        "CPU_DENORMALS_OPTIMIZATION": True,
    }
    request = core.compile_model(model, "CPU", options).create_infer_request()
    return partial(request.infer, images, share_inputs=True, share_outputs=True)


def onnxruntime_step(file: str, images: NDArray[numpy.float32], setting: Setting) -> Step:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = setting.threads
    options.add_free_dimension_override_by_name("N", len(images))
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    return partial(onnxruntime.InferenceSession(file, options).run, None, {"images": images})


def main(descriptor: str, setting_json: str, runtime: str, file: str) -> None:
    setting = Setting(**json.loads(setting_json))
    shape = (setting.batch, 3, setting.pixels, setting.pixels)
    images = numpy.random.default_rng(0).standard_normal(shape, numpy.float32)
    step = {"openvino": openvino_step, "onnxruntime": onnxruntime_step}[runtime](file, images, setting)
    warmup, timed = setting.steps
    median_speed(step, setting, warmup)
    serve(Connection(int(descriptor)), {}, partial(median_speed, step, setting, timed))


if __name__ == "__main__":
    main(*sys.argv[1:])
