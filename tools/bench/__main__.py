"""Times whole fp32 training steps, dtengine's and PyTorch's in turn on the same cores."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bench import SGD, WORKLOADS
from peer import PROGRAMS, output_of, write_config

# glibc then keeps freed memory, in huge pages, as dtengine's allocator does.
KEEP_MEMORY = {
    "GLIBC_TUNABLES": f"glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold={2**40}:glibc.malloc.hugetlb=1"
}

Measure = Callable[[], float]


@contextmanager
def dtengine(name: str, threads: int) -> Iterator[Measure]:
    workload = WORKLOADS[name]
    dataset = {"name": "synthetic", "size": workload.pixels, "classes": workload.classes}
    config = {
        "device": "cpu",
        "threads": threads,
        "model": {"name": "resnet", "depth": workload.depth},
        "data": {"batch_size": workload.batch, "train": {"dataset": dataset}},
        "optimizer": {"name": "sgd", **SGD},
        "train": {"length": "1 epoch"},
    }
    lengths = [f"--warmup={workload.warmup}", f"--iterations={workload.iterations}"]
    with tempfile.TemporaryDirectory() as folder:
        path = write_config(Path(folder), config)

        def measure() -> float:
            report = json.loads(output_of(PROGRAMS / "dtengine", "bench", path, "--mode=train", *lengths))
            return float(report["metrics"]["1"][str(workload.batch)]["images_per_second"])

        yield measure


@contextmanager
def pytorch(name: str, threads: int, flags: list[str], environment: dict[str, str]) -> Iterator[Measure]:
    """The process stays warm between rounds, asleep."""
    command = [sys.executable, "-m", "bench.pytorch_step", name, f"--threads={threads}", *flags]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, env=os.environ | environment, stdin=pipe, stdout=pipe, text=True
    ) as process:

        def answer() -> str:
            line = process.stdout.readline() if process.stdout else ""
            if not line:
                sys.exit(f"{' '.join(command)} failed with status {process.wait()}")
            time.sleep(0.3)  # OpenMP's threads spin for 0.2 s, which would slow the next contender.
            return line

        def measure() -> float:
            print(file=process.stdin, flush=True)
            return float(answer())

        answer()
        yield measure


def compare(name: str, threads: int, rounds: int) -> None:
    contenders = {
        "dtengine": dtengine(name, threads),
        "PyTorch, channels-last, tuned": pytorch(name, threads, ["--channels-last", "--fused"], KEEP_MEMORY),
        "PyTorch, NCHW, tuned": pytorch(name, threads, ["--fused"], KEEP_MEMORY),
        "PyTorch, defaults": pytorch(name, threads, [], {}),
    }
    speeds: dict[str, list[float]] = {label: [] for label in contenders}
    with ExitStack() as stack:
        measures = {label: stack.enter_context(contender) for label, contender in contenders.items()}
        for _ in range(rounds):
            for label, measure in measures.items():
                speeds[label].append(measure())

    workload = WORKLOADS[name]
    print(f"\n{name}, {workload.pixels} px, batch {workload.batch}: images/s, median (least to most)")
    medians = {label: statistics.median(values) for label, values in speeds.items()}
    for label, values in speeds.items():
        print(f"  {label:32}{medians[label]:8.1f}  ({min(values):.1f} to {max(values):.1f})")
    ours = medians.pop("dtengine")
    print(f"  {'dtengine over the best PyTorch':32}{ours / max(medians.values()):8.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/dev bench", description=__doc__)
    parser.add_argument("--only", choices=WORKLOADS, action="append", help="a workload; by default, all")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()

    print(f"{arguments.threads} threads, {arguments.rounds} rounds")
    print("'tuned' PyTorch has fused SGD, and malloc set to keep memory", flush=True)
    for name in arguments.only or WORKLOADS:
        compare(name, arguments.threads, arguments.rounds)


if __name__ == "__main__":
    main()
