"""coco_map beside pycocotools, as the largest difference in any of the figures."""

import json
import random
from collections.abc import Iterator
from pathlib import Path

from parity import Finding, probe
from peer import Config
from peer.coco import pycocotools_scores, random_results, random_truth, scoring_config, write_json


def compare(folder: Path, title: str, annotations: Path, results: Path) -> Finding:
    first = json.loads(results.read_text())[0]
    kinds = [kind for kind, key in (("bbox", "bbox"), ("segm", "segmentation")) if key in first]
    theirs = pycocotools_scores(annotations, results, kinds)
    del theirs["seconds"]
    ours = probe(folder, "score", scoring_config(annotations, folder), results)
    error = max(abs(float(ours[name]) - value) for name, value in theirs.items())
    return Finding(f"{title}: {len(theirs)} figures, mAP {theirs[kinds[-1] + '_map']:.3f}", error, 1e-6)


def with_flat_boxes(truth: Config, results: list[Config]) -> list[Config]:
    """Makes every fifth object a box of no width, and returns the results without their masks."""
    for number, annotation in enumerate(truth["annotations"]):
        del annotation["segmentation"]
        if number % 5 == 0:
            annotation["bbox"][2] = 0
    return [{key: value for key, value in result.items() if key != "segmentation"} for result in results]


def check_coco(folder: Path, more: list[Path]) -> Iterator[Finding]:
    """`more` are folders with an annotation file, and files of results for it named *results.json."""
    for seed, (images, objects, classes, tries) in enumerate(
        [(40, 200, 5, 3), (3, 120, 2, 8), (60, 30, 9, 2), (1, 1, 1, 4), (200, 1500, 20, 2), (40, 200, 5, 3)]
    ):
        rng = random.Random(seed)
        truth = random_truth(images, objects, classes, rng)
        results = random_results(truth, tries, True, rng)
        if seed == 5:
            results = with_flat_boxes(truth, results)
        yield compare(
            folder,
            f"{objects} random objects in {images} images",
            write_json(folder / "truth.json", truth),
            write_json(folder / "found.json", results),
        )
    for source in more:
        files = sorted(source.glob("*results.json"))
        for annotations in set(source.glob("*.json")) - set(files):
            yield from (compare(folder, path.name, annotations, path) for path in files)
