"""RepVGG-A0's latency with its branches and fused."""

import statistics
from functools import partial
from pathlib import Path

from bench.contenders import measured_by
from bench.rounds import take_turns
from peer import PROGRAMS, output_of, write_config


def compare_fusion(folder: Path, threads: int, rounds: int) -> None:
    config = {
        "device": "cpu",
        "threads": threads,
        "model": {"name": "repvgg", "variant": "a0"},
        "blocks": ["repvgg"],
        "data": {"batch_size": 1, "train": {"dataset": {"name": "synthetic", "size": 224, "classes": 1000}}},
        "optimizer": "sgd",
        "train": {"length": "1 step"},
    }
    command: list[str | Path] = [PROGRAMS / "dtengine", "bench", write_config(folder, config), "--mode=infer"]

    def measure(*flags: str) -> float:
        return measured_by(output_of(*command, "--iterations=50", *flags))["images_per_second"]

    contenders = {"with branches": partial(measure, "--no-fuse"), "fused": partial(measure)}
    speeds = take_turns(f"RepVGG-A0, one image of 224 px, {threads} threads: images/s", contenders, rounds)
    print(
        " ", ", ".join(f"{1000 / statistics.median(each):.1f} ms {label}" for label, each in speeds.items())
    )
