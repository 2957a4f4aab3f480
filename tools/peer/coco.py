"""Seeded COCO files, and pycocotools' scores for them."""

import contextlib
import io
import json
import math
import random
import time
from pathlib import Path
from typing import Any

from pycocotools import mask as masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from peer import Config

FIGURES = (
    "map", "map50", "map75", "map_small", "map_medium", "map_large",
    "mar1", "mar10", "mar100", "mar_small", "mar_medium", "mar_large",
)  # fmt: skip
HEIGHT, WIDTH = 240, 320

Entry = dict[str, Any]


def outline(box: list[float], corners: int, rng: random.Random) -> list[float]:
    left, top, width, height = box
    points = []
    for corner in range(corners):
        angle, reach = 2 * math.pi * corner / corners, rng.uniform(0.35, 0.5)
        points += [
            left + width * (0.5 + reach * math.cos(angle)),
            top + height * (0.5 + reach * math.sin(angle)),
        ]
    return [round(number, 2) for number in points]


def encoded(polygon: list[float]) -> Entry:
    mask: Any = masks.frPyObjects([polygon], HEIGHT, WIDTH)[0]
    return {"size": mask["size"], "counts": mask["counts"].decode()}


def random_box(rng: random.Random) -> list[float]:
    """In whole pixels, so that overlaps and areas land exactly on the limits."""
    width, height = (rng.choice((8, 16, 32, 48, 96, 128)) for _ in range(2))
    return [rng.randrange(-2, WIDTH - width + 3), rng.randrange(-2, HEIGHT - height + 3), width, height]


def random_truth(images: int, objects: int, classes: int, rng: random.Random, corners: int = 8) -> Entry:
    """Ids have gaps and come in no order; one object in twenty is a crowd."""
    image_ids = rng.sample(range(1, 10 * images), images)
    category_ids = rng.sample(range(1, 2 * classes), classes)
    annotations = []
    for number in range(1, objects + 1):
        box, is_crowd = random_box(rng), number % 20 == 0
        polygon = outline(box, corners, rng)
        annotations.append(
            {
                "segmentation": encoded(polygon) if is_crowd else [polygon],
                "area": box[2] * box[3] * rng.choice((0.6, 1)),
                "iscrowd": int(is_crowd),
                "image_id": rng.choice(image_ids),
                "bbox": box,
                "category_id": rng.choice(category_ids),
                "id": number,
            }
        )
    return {
        "info": {},
        "images": [
            {"id": each, "file_name": f"{each}.jpg", "height": HEIGHT, "width": WIDTH} for each in image_ids
        ],
        "annotations": annotations,
        "categories": [{"id": each, "name": f"class {each}"} for each in category_ids],
    }


def random_results(truth: Entry, tries: int, with_masks: bool, rng: random.Random) -> list[Entry]:
    """Near misses and strays, with scores in steps of a twentieth, so that many are tied."""
    results = []
    for annotation in truth["annotations"] * tries:
        box = (
            [side + rng.randrange(-2, 3) * 2 for side in annotation["bbox"]]
            if rng.random() < 0.6
            else random_box(rng)
        )
        category = annotation["category_id"] if rng.random() < 0.8 else rng.choice(truth["categories"])["id"]
        result = {
            "image_id": annotation["image_id"],
            "category_id": category,
            "bbox": box,
            "score": rng.randrange(1, 21) / 20,
        }
        results.append(result | ({"segmentation": encoded(outline(box, 8, rng))} if with_masks else {}))
    rng.shuffle(results)
    return results


def write_json(path: Path, content: object) -> Path:
    path.write_text(json.dumps(content))
    return path


def scoring_config(annotations: Path, folder: Path) -> Config:
    """With an empty file for each image, which is all that the probe needs."""
    for image in json.loads(annotations.read_text())["images"]:
        (folder / image["file_name"]).touch()
    dataset = {"name": "coco", "annotations": annotations, "root": folder}
    return {"model": "resnet", "data": {"val": {"dataset": dataset}}, "eval": {"metrics": "coco_map"}}


def pycocotools_scores(annotations: Path, results: Path, kinds: list[str]) -> dict[str, float]:
    """And under "seconds", the time that they took once the files were read."""
    scores = {"seconds": 0.0}
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(annotations)
        truth.dataset.setdefault("info", {})
        for kind in kinds:
            evaluation = COCOeval(truth, truth.loadRes(str(results)), kind)
            start = time.perf_counter()
            evaluation.evaluate()
            evaluation.accumulate()
            evaluation.summarize()
            scores["seconds"] += time.perf_counter() - start
            scores |= {
                f"{kind}_{name}": float(value) for name, value in zip(FIGURES, evaluation.stats, strict=True)
            }
    return scores
