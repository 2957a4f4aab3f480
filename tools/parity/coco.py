"""coco_map beside pycocotools, as the largest difference in any of the figures."""

import json
import random
from collections.abc import Iterator
from pathlib import Path

from parity import Finding, probe
from peer.coco import pycocotools_scores, random_results, random_truth, scoring_config, write_json


def compare(folder: Path, title: str, annotations: Path, results: Path) -> Finding:
    first = json.loads(results.read_text())[0]
    kinds = [kind for kind, key in (("bbox", "bbox"), ("segm", "segmentation")) if key in first]
    theirs = pycocotools_scores(annotations, results, kinds)
    del theirs["seconds"]
    ours = probe(folder, "score", scoring_config(annotations, folder), results)
    error = max(abs(float(ours[name]) - value) for name, value in theirs.items())
    return Finding(f"{title}: {len(theirs)} figures, mAP {theirs[kinds[-1] + '_map']:.3f}", error, 1e-6)


def check_coco(folder: Path, more: list[Path]) -> Iterator[Finding]:
    """`more` are folders with an annotation file, and files of results for it named *results.json."""
    for seed, (images, objects, classes, tries) in enumerate(
        [(40, 200, 5, 3), (3, 120, 2, 8), (60, 30, 9, 2), (1, 1, 1, 4), (200, 1500, 20, 2)]
    ):
        rng = random.Random(seed)
        truth = random_truth(images, objects, classes, rng)
        yield compare(
            folder,
            f"{objects} random objects in {images} images",
            write_json(folder / "truth.json", truth),
            write_json(folder / "found.json", random_results(truth, tries, True, rng)),
        )
    for source in more:
        results = sorted(source.glob("*results.json"))
        for annotations in set(source.glob("*.json")) - set(results):
            yield from (compare(folder, path.name, annotations, path) for path in results)
