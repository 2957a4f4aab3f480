"""The time that `dtengine train` takes from a folder to a good model, beside a first try at the same data.

Every time is a whole process's, from its start to its end, on the CPU's cores that this process may use.
"""

import json
import shlex
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench.peers import pytorch_variables
from bench.rounds import say
from bench.speed import Field
from bench.tables import Table, figure
from peer import PROGRAMS, output_of

OURS = "dtengine train"
BASELINES = Path(__file__).with_name("baselines")

# It trains with a seed, and gives the validation score.
Trial = Callable[[int], float]


@dataclass(frozen=True)
class Race:
    title: str
    metric: str
    baseline: str  # A Python file or a config in BASELINES.
    flags: tuple[str, ...] = ()  # Of `dtengine train`.
    may_compile: bool = False  # Whether the baseline is long enough for torch.compile to pay.


METRICS = {"top1": "top-1", "bbox_map": "mAP", "miou": "mIoU"}
RACES = {
    "flowers": Race("five kinds of flowers", "top1", "dinov2_probe.py", flags=("eval.stop_at={top1: 0.93}",)),
    "fashion_mnist": Race("Fashion-MNIST", "top1", "airbench.py", flags=("--epochs", "3"), may_compile=True),
    "bccd": Race("BCCD", "bbox_map", "faster_rcnn.yaml"),
    "dubai": Race("aerial images of Dubai", "miou", "unet.yaml"),
}


def run_dtengine(arguments: list[str | Path], data: Path, metric: str, seed: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        out = ["--out", f"{folder}/run"] if arguments[0] == "train" else [f"output_dir={folder}/run"]
        variables = ["CUDA_VISIBLE_DEVICES=", f"DATA={data}"]
        output_of("env", *variables, PROGRAMS / "dtengine", *arguments, *out, f"seed={seed}")
        return float(json.loads(Path(folder, "run", "result.json").read_text())["metrics"][metric])


def run_pytorch(module: str, arguments: list[str | Path], seed: int) -> float:
    variables = [f"{name}={value}" for name, value in pytorch_variables().items()]
    command = [sys.executable, "-m", f"bench.baselines.{module}"]
    return float(output_of("env", *variables, *command, *arguments, f"--seed={seed}"))


def baselines_of(race: Race, data: Path, field: Field) -> dict[str, Trial]:
    """A baseline in PyTorch is tried in each of the field's forms, and the fastest counts."""
    file = BASELINES / race.baseline
    if file.suffix == ".yaml":
        return {"dtengine": partial(run_dtengine, ["run", file], data, race.metric)}
    forms = {"eager": list[str]()}
    if race.may_compile and "compiled" in field.peers:
        forms["compiled"] = ["--compile"]
    return {
        f"PyTorch, {form}, {precision}": partial(
            run_pytorch, file.stem, [data, *flags, *(["--bf16"] if precision == "bf16" else [])]
        )
        for form, flags in forms.items()
        for precision in field.precisions
    }


def compare_recipe(
    race: Race, data: Path, field: Field, seeds: list[int], baseline_seeds: list[int]
) -> dict[str, str]:
    trials: dict[str, Trial] = {OURS: partial(run_dtengine, ["train", data, *race.flags], data, race.metric)}
    if field.peers:
        trials |= baselines_of(race, data, field)
    say(f"\n{race.title}: seconds and {race.metric}")
    times: dict[str, list[float]] = {}
    scores: dict[str, list[float]] = {}
    # The contenders take turns, so that a noisy machine treats them alike.
    for seed in sorted({*seeds, *baseline_seeds}):
        for label, trial in trials.items():
            if seed in (seeds if label == OURS else baseline_seeds):
                start = time.perf_counter()
                scores.setdefault(label, []).append(trial(seed))
                times.setdefault(label, []).append(time.perf_counter() - start)
                say(f"  {f'{label}, seed {seed}':44}{times[label][-1]:8.1f}{scores[label][-1]:8.4f}")

    def outcome(label: str) -> str:
        return f"{statistics.mean(scores[label]):.3f} in {figure(statistics.mean(times[label]))} s"

    row = {
        "Data, and flags": race.title + (f", `{shlex.join(race.flags)}`" if race.flags else ""),
        "Score with each seed": f"{METRICS[race.metric]} {', '.join(f'{each:.3f}' for each in scores[OURS])}",
        "Mean": f"**{outcome(OURS)}**",
    }
    if baselines := [label for label in times if label != OURS]:
        best = min(baselines, key=lambda label: statistics.mean(times[label]))
        row["The fastest baseline"] = f"{outcome(best)}: {best}"
    return row


def compare_recipes(
    folders: dict[str, Path], field: Field, seeds: list[int], baseline_seeds: list[int]
) -> Table:
    return Table(
        [compare_recipe(RACES[name], data, field, seeds, baseline_seeds) for name, data in folders.items()]
    )
