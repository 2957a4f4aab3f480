"""Training and inference beside PyTorch's ways of doing them."""

import json
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

from bench import Setting, report_speeds
from bench.contenders import KEEP_MEMORY, Contender, dtengine, peer
from peer import PROGRAMS, output_of

OURS = "dtengine"
CHANNELS_LAST = "PyTorch, channels-last, tuned"
DEFAULTS = "PyTorch, defaults"
ONNX_RUNTIME = "ONNX Runtime"


def race(
    setting: Setting, entries: Mapping[str, AbstractContextManager[Contender]], rounds: int
) -> tuple[dict[str, float], dict[str, Contender]]:
    """Median speeds, and the contenders with what else they found."""
    task = "inference" if setting.infer_batch else "training"
    title = (
        f"{setting.name} {task}, {setting.workload.pixels} px, batch {setting.batch}, {setting.precision}, "
        f"{setting.device} x {setting.threads}"
    )
    with ExitStack() as stack:
        field = {label: stack.enter_context(entry) for label, entry in entries.items()}
        measures = {label: contender.measure for label, contender in field.items()}
        speeds = report_speeds(title, measures, rounds, lambda label: f"peak {field[label].peak_mb:5.0f} MB")
    return dict(zip(field, speeds, strict=True)), field


def sgemm_peak(threads: int) -> float:
    """Operations a second. In a process of its own, so that this one stays small."""
    return float(output_of(sys.executable, "-m", "bench.sgemm", str(threads)))


def compare_speed(setting: Setting, rounds: int, peak: float | None, is_quick: bool) -> float:
    """Gives our speed over that of the best PyTorch."""
    entries = {
        OURS: dtengine(setting),
        "PyTorch, NCHW, tuned": peer(setting, "nchw"),
        CHANNELS_LAST: peer(setting, "channels_last"),
        "PyTorch, compiled, tuned": peer(setting, "compiled"),
        DEFAULTS: peer(setting, "defaults"),
    }
    if setting.infer_batch and setting.device == "cpu":
        entries[ONNX_RUNTIME] = peer(setting, "onnx")
    if is_quick:
        entries = {label: entries[label] for label in (OURS, CHANNELS_LAST)}
    speeds, field = race(setting, entries, rounds)
    best = max((label for label in speeds if label.startswith("PyTorch")), key=speeds.__getitem__)
    ratio = speeds[OURS] / speeds[best]
    print(f"  {'dtengine over the best PyTorch':32}{ratio:8.2f}")
    print(f"  {'and its memory over that one':32}{field[OURS].peak_mb / field[best].peak_mb:8.2f}")
    if ONNX_RUNTIME in speeds:
        print(f"  {'dtengine over ONNX Runtime':32}{speeds[OURS] / speeds[ONNX_RUNTIME]:8.2f}")
    if peak and DEFAULTS in field:
        # By a direct convolution's count, so Winograd's method can take it past 1.
        operations = field[DEFAULTS].forward_operations * (1 if setting.infer_batch else 3)
        print(f"  {'its rate over the sgemm peak':32}{speeds[OURS] * operations / peak:8.2f}")
    sys.stdout.flush()
    return ratio


def compare_scaling(rounds: int) -> None:
    one, two = (Setting("resnet18", threads=1, ranks=ranks) for ranks in (1, 2))
    entries = {
        "dtengine, 1 rank": dtengine(one),
        "dtengine, 2 ranks": dtengine(two),
        "PyTorch, tuned, 1 rank": peer(one, "channels_last"),
        "PyTorch, tuned, DDP on 2 ranks": peer(two, "channels_last"),
    }
    ours_1, ours_2, theirs_1, theirs_2 = race(one, entries, rounds)[0].values()
    print(f"  {'2 ranks over 1, dtengine':32}{ours_2 / ours_1:8.2f}")
    print(f"  {'2 ranks over 1, PyTorch':32}{theirs_2 / theirs_1:8.2f}")


def compare_time_to_accuracy(threads: int) -> None:
    """From the start of each process to its end."""

    def report(label: str, start: float, text: str) -> None:
        result = json.loads(text)
        seconds = time.perf_counter() - start
        print(
            f"  {label:32}{seconds:6.0f} s  top-1 {result['metrics']['top1']:.4f} at step {result['step']}",
            flush=True,
        )

    print("\nFashion-MNIST, until top-1 is 0.91")
    config = Path(__file__).parents[2] / "configs" / "fashion_mnist.yaml"
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        output_of(
            PROGRAMS / "dtengine",
            "run",
            config,
            "device=cpu",
            f"threads={threads}",
            f"output_dir={folder}/run",
        )
        report(OURS, start, Path(folder, "run", "result.json").read_text())
    start = time.perf_counter()
    malloc = [f"{name}={value}" for name, value in KEEP_MEMORY.items()]
    report(
        CHANNELS_LAST,
        start,
        output_of("env", *malloc, sys.executable, "-m", "bench.fashion_mnist", str(threads)),
    )
