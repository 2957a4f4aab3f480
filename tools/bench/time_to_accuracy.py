"""The recipe of configs/fashion_mnist.yaml in dtengine and in PyTorch, until it reaches its target."""

import json
import sys
import tempfile
import time
from pathlib import Path

from bench.peers import KEEP_MEMORY
from peer import PROGRAMS, output_of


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
        report("dtengine", start, Path(folder, "run", "result.json").read_text())
    start = time.perf_counter()
    malloc = [f"{name}={value}" for name, value in KEEP_MEMORY.items()]
    report(
        "PyTorch, channels-last, tuned",
        start,
        output_of("env", *malloc, sys.executable, "-m", "bench.fashion_mnist", str(threads)),
    )
