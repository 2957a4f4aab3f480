"""Whole commands from start to exit, with ResNet-18 on photos."""

import shutil
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from bench.contenders import DTENGINE, measured_by, output_and_peak_mb
from bench.rounds import ratios, take_turns
from bench.speed import Field
from bench.tables import Table, figure, ratio_cell
from bench.workloads import RESNET18
from peer import output_of, write_config

PHOTOS = 500  # For `predict`.
FEW = 64  # For training, and as many for validation.
BATCH = 16
COLD = "`predict` of one photo"
FOLDER = f"`predict` of {PHOTOS} photos"

Words = Sequence[str | Path]


def photos_in(folder: Path) -> list[Path]:
    found = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    if len(found) < 2 * FEW:
        sys.exit(f"{folder} has {len(found)} JPEG files, and --commands needs {2 * FEW}")
    return found


def copy_photos(photos: list[Path], target: Path, count: int) -> None:
    """Takes them evenly from the list, more than once if it is short, and keeps each one's class folder."""
    for number in range(count):
        photo = photos[number * len(photos) // count]
        (target / photo.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(photo, target / photo.parent.name / f"{number}.jpg")


def prepare(folder: Path, images: Path, field: Field, threads: int) -> Path:
    """Gives a config. The earlier program writes the weights, so that both can read them."""
    photos = photos_in(images)
    copy_photos(photos, folder / "photos", PHOTOS)
    copy_photos(photos[::2], folder / "data" / "train", FEW)
    copy_photos(photos[1::2], folder / "data" / "val", FEW)
    transforms = {
        "train": [{"name": "random_resized_crop", "size": 224}, "horizontal_flip"],
        "val": [{"name": "resize", "size": 256}, {"name": "center_crop", "size": 224}],
    }
    splits = {
        split: {"dataset": {"name": "image_folder", "root": folder / "data" / split}, "transforms": each}
        for split, each in transforms.items()
    }
    config = {
        "device": "cpu",
        "precision": field.precisions[-1],
        "threads": threads,
        "model": RESNET18,
        "data": {"batch_size": BATCH, **splits},
        "optimizer": {"name": "sgd", "lr": 0.01},
        "train": {"length": "1 epoch"},
    }
    path = write_config(folder, config)
    writer = field.earlier or DTENGINE
    output_of(writer, "run", path, f"output_dir={folder}/run")
    output_of(writer, "export", folder / "run", "--out", folder / "model.safetensors")
    return path


def commands_in(folder: Path, config: Path, overrides: Words) -> dict[str, Words]:
    weights, out = folder / "model.safetensors", folder / "out"
    photo = min((folder / "photos").rglob("*.jpg"))
    train: Words = ["train", folder / "data", "--model", weights, "--epochs", "1", "--out", out / "run"]
    commands: dict[str, Words] = {
        f"`train` for an epoch of {FEW} photos": train,
        f"`run` for an epoch of {FEW} photos": ["run", config, f"output_dir={out}/run"],
        "`check` of that config": ["check", config, f"output_dir={out}/run"],
        f"`eval` of {FEW} photos": ["eval", config, f"weights={weights}"],
        "`export` to ONNX": ["export", weights, "--out", out / "model.onnx"],
        COLD: ["predict", weights, photo],
        FOLDER: ["predict", weights, folder / "photos"],
    }
    return {
        title: words if words[0] == "export" else [*words, *overrides] for title, words in commands.items()
    }


def compare_commands(folder: Path, images: Path, field: Field, threads: int, rounds: int) -> Table:
    config = prepare(folder, images, field, threads)
    overrides = ["device=cpu", f"threads={threads}", f"precision={field.precisions[-1]}"]
    peaks: dict[str, float] = {}

    def seconds_of(label: str, command: Words) -> float:
        shutil.rmtree(folder / "out", ignore_errors=True)
        (folder / "out").mkdir()
        start = time.perf_counter()
        _, peaks[label] = output_and_peak_mb(command)
        return time.perf_counter() - start

    def seconds_of_the_network() -> float:
        words: Words = ["bench", config, "--mode=infer", "--warmup=2", "--iterations=10"]
        return PHOTOS / measured_by(output_of(DTENGINE, *words))["images_per_second"]

    table = Table()
    for title, words in commands_in(folder, config, overrides).items():
        programs = {"dtengine": DTENGINE}
        if field.earlier and has_command(field.earlier, str(words[0])):
            programs["earlier"] = field.earlier
        measures: dict[str, Callable[[], float]] = {
            label: partial(seconds_of, label, [program, *words]) for label, program in programs.items()
        }
        if title == FOLDER:
            measures["network"] = seconds_of_the_network
        # The shortest command's time varies most.
        times = take_turns(f"{title}: seconds", measures, rounds * (3 if title == COLD else 1))
        row = {"ResNet-18 at 224 px": title, "Seconds": figure(statistics.median(times["dtengine"]))}
        row["Peak MB"] = f"{peaks['dtengine']:,.0f}"
        if "earlier" in times:
            row["Share of the earlier's time"] = ratio_cell(ratios(times["dtengine"], times["earlier"]))
            row["The earlier's MB"] = f"{peaks['earlier']:,.0f}"
        if "network" in times:
            share = ratio_cell(ratios(times["network"], times["dtengine"]))
            table.notes.append(f"{FOLDER} has {share} of the speed of `bench --mode infer` at batch {BATCH}.")
        table.rows.append(row)
    return table


def has_command(program: Path, name: str) -> bool:
    return any(line.split()[:1] == [name] for line in output_of(program, "--help").splitlines())
