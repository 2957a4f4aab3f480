"""Each contender is a context that gives a function, which measures one round in images per second."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path

from bench import SGD, Setting
from peer import PROGRAMS, free_port, output_of, write_config

Measure = Callable[[], float]

# glibc then keeps freed memory, in huge pages, as dtengine's allocator does.
KEEP_MEMORY = {
    "GLIBC_TUNABLES": f"glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold={2**40}:glibc.malloc.hugetlb=1"
}


@contextmanager
def dtengine(setting: Setting) -> Iterator[Measure]:
    workload = setting.workload
    dataset = {"name": "synthetic", "size": workload.pixels, "classes": workload.classes}
    config = {
        "device": setting.device,
        "precision": setting.precision,
        "threads": setting.threads,
        "model": {"name": "resnet", "depth": workload.depth},
        "data": {"batch_size": workload.batch * setting.ranks, "train": {"dataset": dataset}},
        "optimizer": {"name": "sgd", **SGD},
        "train": {"length": "1 epoch"},
        "distributed": {"processes": setting.ranks},
    }
    warmup, timed = setting.steps
    with tempfile.TemporaryDirectory() as folder:
        path = write_config(Path(folder), config)

        def measure() -> float:
            text = output_of(
                PROGRAMS / "dtengine", "bench", path, f"--warmup={warmup}", f"--iterations={timed}"
            )
            return float(
                json.loads(text)["metrics"][str(setting.ranks)][str(workload.batch)]["images_per_second"]
            )

        yield measure


@contextmanager
def pytorch(setting: Setting, *, channels_last: bool, tuned: bool) -> Iterator[Measure]:
    """The processes stay warm between rounds, asleep."""
    command = [sys.executable, "-m", "bench.pytorch_step", json.dumps(asdict(setting))]
    command += ["--channels-last"] * channels_last + ["--fused"] * tuned
    meeting = {"WORLD_SIZE": str(setting.ranks), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    variables = os.environ | meeting | {"GLOO_SOCKET_IFNAME": "lo"} | (KEEP_MEMORY if tuned else {})
    pipe = subprocess.PIPE
    with ExitStack() as stack:
        processes = [
            stack.enter_context(
                subprocess.Popen(
                    command, env=variables | {"RANK": str(rank)}, stdin=pipe, stdout=pipe, text=True
                )
            )
            for rank in range(setting.ranks)
        ]

        def answer_of(process: subprocess.Popen[str]) -> float:
            for line in process.stdout or ():
                if not line.startswith("[Gloo]"):
                    return float(line)
            sys.exit(f"{' '.join(command)} failed with status {process.wait()}")

        def answer() -> float:
            first, *_ = map(answer_of, processes)
            time.sleep(0.3)  # OpenMP's threads spin for 0.2 s, which would slow the next contender.
            return first

        def measure() -> float:
            for process in processes:
                print(file=process.stdin, flush=True)
            return answer()

        answer()
        yield measure
