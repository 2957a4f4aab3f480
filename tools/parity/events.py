"""TensorBoard itself, on the event files of a run that loses some steps and resumes."""

import json
import subprocess
import sys
import time
import urllib.parse
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from parity import Finding, relative_error
from peer import PROGRAMS, Config, output_of, write_config

Series = dict[str, list[tuple[int, float]]]

DATASET = {"name": "synthetic", "size": 32, "length": 32}
CONFIG: Config = {
    "model": {"name": "randwire", "routed": True, "width": 8, "nodes": 6},
    "data": {"batch_size": 8, "train": {"dataset": DATASET}, "val": {"dataset": DATASET}},
    "optimizer": {"name": "sgd", "lr": 0.01},
    "schedule": {"name": "cosine", "warmup": {"length": "4 steps"}},
    "train": {"length": "3 epochs", "log_every": "1 step"},
}


def logged_series(run: Path) -> Series:
    series: Series = {}
    for line in map(json.loads, (run / "metrics.jsonl").read_text().splitlines()):
        phase, step = line.pop("phase"), line.pop("step")
        line.pop("time", None)
        values = {
            f"summaries/{name}/{index}": value
            for name, summary in line.pop("summaries", {}).items()
            for index, value in enumerate(summary)
        }
        values |= {f"{phase}/{key}": value for key, value in line.items()}
        for tag, value in values.items():
            series.setdefault(tag, []).append((step, value))
    return series


@contextmanager
def tensorboard(run: Path) -> Iterator[str]:
    """Serves on a free port of this machine, and gives its address."""
    command = [sys.executable, "-m", "tensorboard.main", "--logdir", str(run), "--reload_interval", "1"]
    with subprocess.Popen(
        [*command, "--host", "127.0.0.1", "--port", "0"], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            assert server.stderr is not None
            greeting = next(line for line in server.stderr if "Press CTRL+C" in line)
            yield next(word for word in greeting.split() if word.startswith("http://"))
        finally:
            server.terminate()


def served_series(address: str) -> Series:
    def ask(route: str, **query: str) -> Any:  # noqa: ANN401
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"{address}data/plugin/scalars/{route}?{urllib.parse.urlencode(query)}") as answer:
            return json.load(answer)

    return {
        tag: [(step, value) for _, step, value in ask("scalars", run="tensorboard", tag=tag)]
        for tag in ask("tags").get("tensorboard", {})
    }


def worst_error(address: str, run: Path) -> float:
    """Of any tag's steps and values, once TensorBoard has had time to read them."""
    logged = logged_series(run)
    error = float("inf")
    for _ in range(20):
        time.sleep(1)
        served = served_series(address)
        if served.keys() == logged.keys():
            error = max(
                relative_error(torch.tensor(served[tag]), torch.tensor(logged[tag])) for tag in logged
            )
        if error == 0:
            break
    return error


def check_events(folder: Path) -> Iterator[Finding]:
    run = folder / "run"
    command = (PROGRAMS / "dtengine", "run", write_config(folder, CONFIG | {"output_dir": run}))
    output_of(*command)
    with tensorboard(run) as address:
        yield Finding("TensorBoard's scalars against metrics.jsonl", worst_error(address, run), 0)
        max((run / "checkpoints").iterdir()).unlink()
        output_of(*command)
        yield Finding("the same, watching a resume that repeats steps", worst_error(address, run), 0)
    with tensorboard(run) as address:
        yield Finding("the same, started after it", worst_error(address, run), 0)
