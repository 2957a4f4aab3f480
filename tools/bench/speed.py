"""Training and inference beside PyTorch's ways of doing them."""

import json
import statistics
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from bench import MODERN, Setting, median_ratio, report_speeds
from bench.contenders import KEEP_MEMORY, Contender, dtengine, peer
from peer import PROGRAMS, output_of

OURS = "dtengine"
EARLIER = "the earlier dtengine"
ONNX_RUNTIME = "ONNX Runtime"
PYTORCH_VARIANTS = {
    "channels_last": "channels-last, tuned",
    "compiled": "compiled, tuned",
    "graphs": "compiled, CUDA graphs",
    "nchw": "NCHW, tuned",
    "defaults": "defaults",
}

Entries = dict[str, AbstractContextManager[Contender]]


@dataclass(frozen=True)
class Field:
    """Who takes part."""

    precisions: list[str]
    variants: list[str]  # Of PyTorch.
    earlier: Path | None  # Another dtengine, in fp32.
    peaks: dict[str, float]  # Operations a second, by precision.

    def entries(self, setting: Setting) -> Entries:
        entries: Entries = {}
        for precision in self.precisions:
            typed = replace(setting, precision=precision)
            entries[f"{OURS}, {precision}"] = dtengine(typed)
            if setting.device == "cuda" and not setting.infer_batch:
                entries[f"{OURS}, CUDA graphs, {precision}"] = dtengine(typed, "train.cuda_graphs=true")
            for variant in self.variants:
                if precision == "fp32" or variant not in ("nchw", "defaults"):
                    entries[f"PyTorch, {PYTORCH_VARIANTS[variant]}, {precision}"] = peer(typed, variant)
        if self.earlier and setting.name not in MODERN:  # 0.1 lacks those.
            entries[EARLIER] = dtengine(setting, program=self.earlier)
        if setting.infer_batch and setting.device == "cpu" and "defaults" in self.variants:
            entries[ONNX_RUNTIME] = peer(setting, "onnx")
        return entries


def race(
    setting: Setting, entries: Mapping[str, AbstractContextManager[Contender]], rounds: int
) -> tuple[dict[str, list[float]], dict[str, Contender]]:
    """Each round's speeds, and the contenders with what else they found."""
    task = "inference" if setting.infer_batch else "training"
    shape = f"{setting.workload.pixels} px, batch {setting.batch}"
    title = f"{setting.name} {task}, {shape}, {setting.device} x {setting.threads}"
    with ExitStack() as stack:
        field = {label: stack.enter_context(entry) for label, entry in entries.items()}
        measures = {label: contender.measure for label, contender in field.items()}
        speeds = report_speeds(title, measures, rounds, lambda label: f"peak {field[label].peak_mb:5.0f} MB")
    return speeds, field


def compare_speed(setting: Setting, field: Field, rounds: int) -> dict[str, float]:
    """Gives our speed over the others', by what is compared."""
    speeds, found = race(setting, field.entries(setting), rounds)

    def best(side: str, precision: str = "") -> str:
        labels = [label for label in speeds if label.startswith(side) and label.endswith(precision)]
        return max(labels, key=lambda label: statistics.median(speeds[label]))

    pairs = {}
    if field.variants:
        pairs = {
            f"over PyTorch in {each}": (best(OURS, each), best("PyTorch", each)) for each in field.precisions
        }
        pairs["best against best"] = (best(OURS), best("PyTorch"))
    if "fp32" in field.precisions:
        pairs |= {
            f"over {other}": (best(OURS, "fp32"), other)
            for other in (EARLIER, ONNX_RUNTIME)
            if other in speeds
        }
    ratios = {name: median_ratio(speeds[ours], speeds[theirs]) for name, (ours, theirs) in pairs.items()}
    for name, (ours, theirs) in pairs.items():
        memory = found[ours].peak_mb / found[theirs].peak_mb
        print(f"  {name:44}{ratios[name]:8.2f}  with {memory:.2f} of the memory")
    # By a direct convolution's count, so Winograd's method can take it past 1.
    operations = max(each.forward_operations for each in found.values()) * (1 if setting.infer_batch else 3)
    for precision in field.precisions:
        if operations and precision in field.peaks:
            share = statistics.median(speeds[best(OURS, precision)]) * operations / field.peaks[precision]
            print(f"  {f'our rate over the {precision} instruction peak':44}{share:8.2f}")
    sys.stdout.flush()
    return ratios


def compare_scaling(rounds: int) -> None:
    one, two = (Setting("resnet18", threads=1, ranks=ranks) for ranks in (1, 2))
    entries = {
        "dtengine, 1 rank": dtengine(one),
        "dtengine, 2 ranks": dtengine(two),
        "PyTorch, tuned, 1 rank": peer(one, "channels_last"),
        "PyTorch, tuned, DDP on 2 ranks": peer(two, "channels_last"),
    }
    ours_1, ours_2, theirs_1, theirs_2 = race(one, entries, rounds)[0].values()
    print(f"  {'2 ranks over 1, dtengine':44}{median_ratio(ours_2, ours_1):8.2f}")
    print(f"  {'2 ranks over 1, PyTorch':44}{median_ratio(theirs_2, theirs_1):8.2f}")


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
            "precision=fp32",
            f"threads={threads}",
            f"output_dir={folder}/run",
        )
        report(OURS, start, Path(folder, "run", "result.json").read_text())
    start = time.perf_counter()
    malloc = [f"{name}={value}" for name, value in KEEP_MEMORY.items()]
    report(
        "PyTorch, channels-last, tuned",
        start,
        output_of("env", *malloc, sys.executable, "-m", "bench.fashion_mnist", str(threads)),
    )
