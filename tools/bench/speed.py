"""Training and inference beside PyTorch's ways of doing them."""

import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack

from bench import Setting, report_speeds
from bench.contenders import Contender, dtengine, peer
from peer import output_of

OURS = "dtengine"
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


def compare_speed(setting: Setting, rounds: int, peak: float | None) -> float:
    """Gives our speed over that of the best PyTorch."""
    entries = {
        OURS: dtengine(setting),
        "PyTorch, NCHW, tuned": peer(setting, "nchw"),
        "PyTorch, channels-last, tuned": peer(setting, "channels_last"),
        "PyTorch, compiled, tuned": peer(setting, "compiled"),
        DEFAULTS: peer(setting, "defaults"),
    }
    if setting.infer_batch and setting.device == "cpu":
        entries[ONNX_RUNTIME] = peer(setting, "onnx")
    speeds, field = race(setting, entries, rounds)
    best = max((label for label in speeds if label.startswith("PyTorch")), key=speeds.__getitem__)
    ratio = speeds[OURS] / speeds[best]
    print(f"  {'dtengine over the best PyTorch':32}{ratio:8.2f}")
    print(f"  {'and its memory over that one':32}{field[OURS].peak_mb / field[best].peak_mb:8.2f}")
    if ONNX_RUNTIME in speeds:
        print(f"  {'dtengine over ONNX Runtime':32}{speeds[OURS] / speeds[ONNX_RUNTIME]:8.2f}")
    if peak:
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
