"""Opening and scoring large data sets, beside pycocotools."""

import random
import statistics
import sys
from pathlib import Path

from parity import probe
from peer import coco, output_of


def open_with_dtengine(folder: Path, dataset: dict[str, object]) -> dict[str, float]:
    """The median of three."""
    runs = [
        probe(folder, "open", {"model": "resnet", "data": {"val": {"dataset": dataset}}}) for _ in range(3)
    ]
    return {name: statistics.median(float(run[name]) for run in runs) for name in runs[0]}


def measure_lists(folder: Path) -> None:
    print("\nopening a list of ImageNet's form")
    for count in (1_300_000, 13_000_000):
        with (folder / "list.csv").open("w") as file:
            file.writelines(
                f"train/n{i % 1000:08}/n{i % 1000:08}_{i}.JPEG,n{i % 1000:08}\n" for i in range(count)
            )
        ours = open_with_dtengine(folder, {"name": "image_list", "file": folder / "list.csv"})
        print(
            f"  {ours['samples']:12,.0f} images: {ours['seconds']:.2f} s, {ours['held_mb']:.0f} MB held, "
            f"{ours['process_peak_mb']:.0f} MB at the whole process's peak"
        )


OPEN_WITH_PYCOCOTOOLS = """
import sys, time
from pycocotools.coco import COCO
def resident(): return int(open("/proc/self/statm").read().split()[1]) * 4096 / 1e6
before, start = resident(), time.perf_counter()
held = COCO(sys.argv[1])
print(time.perf_counter() - start, resident() - before)
"""


def compare_coco_opening(folder: Path) -> None:
    # A tenth is drawn and then repeated, which is quicker to make and no quicker to read.
    truth = coco.random_truth(118_000, 86_000, 80, random.Random(0), corners=26)
    truth["annotations"] = [
        each | {"id": 10 * each["id"] + copy} for copy in range(10) for each in truth["annotations"]
    ]
    path = coco.write_json(folder / "large.json", truth)
    print(f"\nopening {len(truth['annotations']):,} objects in {path.stat().st_size / 1e6:.0f} MB of JSON")
    ours = open_with_dtengine(folder, {"name": "coco", "annotations": path})
    seconds, held = map(
        float, output_of(sys.executable, "-c", OPEN_WITH_PYCOCOTOOLS, path).splitlines()[-1].split()
    )
    print(f"  dtengine     {ours['seconds']:6.2f} s, {ours['held_mb']:5.0f} MB held")
    print(f"  pycocotools  {seconds:6.2f} s, {held:5.0f} MB held")
    print(f"  {seconds / ours['seconds']:.1f} times as fast, in {ours['held_mb'] / held:.2f} of the memory")


def compare_coco_scoring(folder: Path) -> None:
    rng = random.Random(0)
    truth = coco.random_truth(5000, 36_000, 80, rng)
    annotations = coco.write_json(folder / "truth.json", truth)
    results = coco.write_json(folder / "found.json", coco.random_results(truth, 3, True, rng))
    print("\nscoring 108,000 boxes and masks on 5,000 images, once the files are read")
    ours = probe(folder, "score", coco.scoring_config(annotations, folder), results)
    theirs = coco.pycocotools_scores(annotations, results, ["bbox", "segm"])
    seconds = theirs.pop("seconds")
    difference = max(abs(float(ours[name]) - value) for name, value in theirs.items())
    own = float(ours["seconds"])
    print(f"  dtengine {own:.2f} s, pycocotools {seconds:.2f} s: {seconds / own:.1f} times as fast")
    print(f"  the figures differ by {difference:.0e} at most")


def compare_coco(folder: Path) -> None:
    compare_coco_opening(folder)
    compare_coco_scoring(folder)
