"""WebDataset shards beside the same loose files, and the cost of opening more of them."""

import io
import os
import shutil
import sys
import tarfile
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from PIL import Image

from bench.contenders import measured_by
from bench.rounds import median_ratio, take_turns
from peer import PROGRAMS, Config, output_of, write_config

BATCH = 50
# A child's peak starts at its parent's, so it needs a small parent.
PRINT_PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def write_shard(path: Path, samples: Iterable[tuple[bytes, int]]) -> None:
    path.parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w", format=tarfile.USTAR_FORMAT) as shard:
        for number, (image, label) in enumerate(samples):
            for extension, content in (("jpg", image), ("cls", str(label).encode())):
                member = tarfile.TarInfo(f"{path.stem}_{number:06}.{extension}")
                member.size = len(content)
                shard.addfile(member, io.BytesIO(content))


def loading_command(folder: Path, dataset: Config, batches: int) -> list[str | Path]:
    train = {"dataset": dataset, "transforms": {"name": "random_resized_crop", "size": 224}}
    config = {
        "threads": 1,
        "model": {"name": "resnet", "depth": 20},
        "data": {"batch_size": BATCH, "workers": 0, "train": train},
        "optimizer": "sgd",
        "train": {"length": "1 step"},
    }
    return [
        PROGRAMS / "dtengine",
        "bench",
        write_config(folder, config),
        "--mode=data",
        "--warmup=1",
        f"--iterations={batches}",
    ]


def loading_speed(folder: Path, dataset: Config) -> float:
    return measured_by(output_of(*loading_command(folder, dataset, 20)))["images_per_second"]


def cost_of_opening(folder: Path, shards: Path) -> tuple[float, float]:
    """Seconds and peak MB of a whole start, with two batches."""
    start = time.perf_counter()
    command = loading_command(folder, {"name": "webdataset", "shards": shards}, 1)
    peak_kb = output_of(sys.executable, "-S", "-c", PRINT_PEAK, *command)
    return time.perf_counter() - start, int(peak_kb) / 1000


def compare_shards(folder: Path, images: Path, rounds: int) -> None:
    os.environ["DTENGINE_CACHE"] = str(folder / "cache")
    classes = sorted(path for path in images.iterdir() if path.is_dir())
    for label, own in enumerate(classes):
        write_shard(
            folder / "photos" / f"{label}.tar", ((file.read_bytes(), label) for file in sorted(own.iterdir()))
        )
    datasets: dict[str, Config] = {
        "shards": {"name": "webdataset", "shards": folder / "photos"},
        "loose files": {"name": "image_folder", "root": images.resolve()},
    }
    measures = {name: partial(loading_speed, folder, dataset) for name, dataset in datasets.items()}
    speeds = take_turns(f"{images.name} to random 224 px crops on one thread: images/s", measures, rounds)
    print(f"  shards over loose files: {median_ratio(*speeds.values()):.2f}")

    small = io.BytesIO()
    Image.new("RGB", (8, 8)).save(small, "JPEG")
    write_shard(folder / "one" / "small.tar", ((small.getvalue(), number % 10) for number in range(2000)))
    for count in (40, 400):
        shards = folder / f"{count} shards"
        shards.mkdir()
        for number in range(count):
            shutil.copy(folder / "one" / "small.tar", shards / f"{number}.tar")
        for start in ("first", "later"):
            seconds, peak = cost_of_opening(folder, shards)
            print(
                f"  {count} shards of 2,000 samples, {start} start: {seconds:.2f} s, peak {peak:.0f} MB",
                flush=True,
            )
