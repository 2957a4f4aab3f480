"""Times training steps, one contender at a time."""

import json
import os
import re
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import asdict
from functools import partial

from bench.contenders import bench_command
from bench.workloads import Setting
from gpu_check.host import Command, Host, NoResultError, Process, Result

WORKLOADS = ["resnet50", "efficientnet_b0", "vit_small_patch16_224", "ssd300"]

DEFAULTS = "dtengine, defaults"
DETERMINISTIC = "dtengine, deterministic"
GRAPHS = "dtengine, bf16, CUDA graphs"
FUSED = "dtengine, bf16, CUDA graphs, fused layers"
FAST_SETTINGS = ["precision=bf16", "tf32=true", "train.cuda_graphs=true"]
OVERRIDES = {
    DEFAULTS: [],
    DETERMINISTIC: ["deterministic=true"],
    GRAPHS: FAST_SETTINGS,
    FUSED: [*FAST_SETTINGS, "kernels=fused"],
}
# In the order in which gpu_check.pytorch_side times them.
EAGER = "PyTorch, eager, fp32"
EAGER_BF16 = "PyTorch, eager, bf16"
COMPILED = "PyTorch, compiled, bf16, CUDA graphs"

FASTEST = "dtengine's fastest"
RATIOS = {
    "defaults over eager PyTorch in fp32": (DEFAULTS, EAGER),
    "fastest over eager PyTorch in bf16": (FASTEST, EAGER_BF16),
    "fastest over compiled PyTorch": (FASTEST, COMPILED),
    "with fused layers over without": (FUSED, GRAPHS),
    "deterministic over defaults": (DETERMINISTIC, DEFAULTS),
}


def setting_of(host: Host, workload: str) -> Setting:
    return Setting(workload, threads=len(os.sched_getaffinity(0)), device=host.device)


def pytorch_command(host: Host, workload: str) -> Command:
    return [host.python, "-m", "gpu_check.pytorch_side", json.dumps(asdict(setting_of(host, workload)))]


def compile_in_background(host: Host, workload: str, stack: ExitStack) -> Process | None:
    """Only fills the compiler's cache: beside the tests, cuDNN would not choose its fastest algorithms."""
    command = ["nice", *pytorch_command(host, workload), "--compile-only"]
    with suppress(NoResultError):
        return stack.enter_context(host.start(command, TORCHINDUCTOR_COMPILE_THREADS="4"))
    return None


def speed_in(text: str) -> float | None:
    found = re.search(r'"images_per_second": *([0-9.e+]+)', text)
    return float(found[1]) if found else None


def time_dtengine(host: Host, workload: str, label: str) -> float:
    command = bench_command(setting_of(host, workload), host.tree.parent, host.tree / "bin" / "dtengine")
    output = host.run([*command, *OVERRIDES[label]])
    if speed := speed_in(output):
        return speed
    raise NoResultError(Result.FAILED, output + "it printed no speed")


def time_pytorch(process: Process) -> float:
    process.send_line()
    for line in process.lines():
        if speed := speed_in(line):
            return speed
    raise NoResultError(Result.FAILED, process.output + "it printed no speed")


def compare_speed(host: Host, workload: str) -> None:
    speeds: dict[str, float] = {}

    def measure(label: str, timing: Callable[[], float]) -> bool:
        # What goes wrong in PyTorch is no fault of dtengine's, so it has a stage of its own.
        stage = "speed" if label in OVERRIDES else "pytorch"
        try:
            speeds[label] = timing()
            host.report(stage, f"{workload}: {label}", Result.PASSED, f"{speeds[label]:.0f} images/s")
        except NoResultError as error:
            host.report(stage, f"{workload}: {label}", error.result, str(error))
        return label in speeds

    ours = [partial(measure, label, partial(time_dtengine, host, workload, label)) for label in OVERRIDES]
    with ExitStack() as stack:
        try:
            peer = partial(time_pytorch, stack.enter_context(host.start(pytorch_command(host, workload))))
        except NoResultError as error:
            host.report("speed", workload, error.result, str(error))
            return
        # PyTorch starts up during our first turn, and loads its compiled code during the others.
        ours[0]()
        is_alive = measure(EAGER, peer) and measure(EAGER_BF16, peer)
        for turn in ours[1:]:
            turn()
        if is_alive:
            measure(COMPILED, peer)

    if fast := [speeds[label] for label in (GRAPHS, FUSED) if label in speeds]:
        speeds[FASTEST] = max(fast)
    lines = [
        f"\n    {name:40}{speeds[first] / speeds[second]:6.2f}"
        for name, (first, second) in RATIOS.items()
        if first in speeds and second in speeds
    ]
    if lines:
        host.say(f"{workload} at batch {setting_of(host, workload).batch}, ratios of speed:{''.join(lines)}")
