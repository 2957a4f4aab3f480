"""A detector's labels and its figures by class, beside pycocotools."""

import contextlib
import io
import json
import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from pycocotools import mask as masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from parity import Finding
from peer import PROGRAMS, Config, output_of, write_config
from peer.coco import write_json

CLASSES = ("red", "orange", "blue")
HEIGHT, WIDTH = 64, 80


def dtengine(*arguments: str | Path) -> str:
    return output_of(PROGRAMS / "dtengine", *arguments)


def draw_data(folder: Path, count: int, rng: random.Random) -> Config:
    """Coloured rectangles. A fifth of them have a random label, so that classes are confused."""
    folder.mkdir()
    images: list[Config] = []
    annotations: list[Config] = []
    for image_id in range(1, count + 1):
        picture = Image.new("RGB", (WIDTH, HEIGHT), tuple(rng.choices(range(60), k=3)))
        for slot in range(rng.randrange(3)):
            left, top = 40 * slot + rng.randrange(10), rng.randrange(30)
            right, bottom = left + rng.randrange(16, 30), top + rng.randrange(16, 34)
            colour = rng.randrange(len(CLASSES))
            ImageDraw.Draw(picture).rectangle((left, top, right - 1, bottom - 1), CLASSES[colour])
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": 1 + (rng.randrange(len(CLASSES)) if rng.random() < 0.2 else colour),
                    "bbox": [left, top, right - left, bottom - top],
                    "area": (right - left) * (bottom - top),
                    "iscrowd": 0,
                    "segmentation": [[left, top, right, top, right, bottom, left, bottom]],
                }
            )
        picture.save(folder / f"{image_id}.png")
        images.append({"id": image_id, "file_name": f"{image_id}.png", "width": WIDTH, "height": HEIGHT})
    categories = [{"id": index + 1, "name": name} for index, name in enumerate(CLASSES)]
    content = {"info": {}, "images": images, "annotations": annotations, "categories": categories}
    return {"dataset": {"name": "coco", "annotations": write_json(folder / "truth.json", content)}}


def train_detector(folder: Path) -> Path:
    rng = random.Random(0)
    config = {
        "output_dir": folder / "run",
        "device": "cpu",
        "model": {
            "name": "mask_rcnn",
            "backbone": {"name": "resnet", "depth": 18, "base_width": 8},
            "fpn_width": 16,
            "box_width": 32,
            "mask_width": 8,
            "roi_samples": 32,
            "rpn": {"anchor_size": 16, "train_proposals": 50, "test_proposals": 30},
        },
        "data": {
            "batch_size": 8,
            "train": draw_data(folder / "train", 200, rng),
            "val": draw_data(folder / "val", 60, rng),
        },
        "optimizer": {"name": "adamw", "lr": 0.003},
        "train": {"length": "150 steps"},
        "eval": {"every": "150 steps"},
    }
    dtengine("run", write_config(folder, config))
    return folder / "run"


def check_written_labels(folder: Path, run: Path) -> Iterator[Finding]:
    lines = dtengine(
        "predict", run, folder / "val", "--json", "--min-score", "0.2", "--labels", folder / "labels",
        "--format", "coco",
    )  # fmt: skip
    answers = {answer["image"]: answer for answer in map(json.loads, lines.splitlines())}
    with contextlib.redirect_stdout(io.StringIO()):
        labels = COCO(folder / "labels/annotations.json")
    box_errors, mismatches = [], abs(len(answers) - len(labels.imgs))
    for image in labels.imgs.values():
        link = folder / "labels/images" / image["file_name"]
        mismatches += Image.open(link).size != (image["width"], image["height"])
        instances = answers[str(link.readlink())]["instances"]
        for written, said in zip(labels.imgToAnns[image["id"]], instances, strict=True):
            left, top, width, height = written["bbox"]
            box_errors.append(np.abs(np.subtract([left, top, left + width, top + height], said["box"])).max())
            mask = labels.annToMask(written)
            mismatches += labels.cats[written["category_id"]]["name"] != said["name"]
            mismatches += (
                not np.array_equal(mask, masks.decode(said["mask"])) or mask.sum() != written["area"]
            )
    yield Finding(f"{len(box_errors)} boxes of --labels, in pixels", float(max(box_errors)), 1e-3)
    yield Finding("images, classes and masks of --labels that differ", int(mismatches), 0)


def matches_by_class(evaluation: COCOeval) -> list[tuple[np.ndarray, np.ndarray, int]]:
    """Each class's scores, whether those detections are hits at an IoU of 0.5, and its number of objects."""
    classes = []
    for category in evaluation.params.catIds:
        entries = [entry for entry in evaluation.evalImgs if entry and entry["category_id"] == category]
        scores = np.concatenate([entry["dtScores"] for entry in entries])
        hits = np.concatenate([entry["dtMatches"][0] > 0 for entry in entries])
        classes.append((scores, hits, sum(len(entry["gtIds"]) for entry in entries)))
    return classes


def rates(scores: np.ndarray, hits: np.ndarray, objects: int, threshold: float) -> list[float]:
    kept = scores >= threshold
    found = hits[kept].sum()
    precision = found / kept.sum() if kept.any() else np.nan
    return [2 * found / (kept.sum() + objects), precision, found / objects]


def confusions(evaluation: COCOeval, threshold: float) -> np.ndarray:
    """From pycocotools' matches within classes, and its IoU for what those leave over."""
    background = len(CLASSES)
    matrix = np.zeros((background + 1, background + 1))
    entries = filter(None, evaluation.evalImgs)
    matched = {d: int(g) for e in entries for d, g in zip(e["dtIds"], e["dtMatches"][0], strict=True)}
    for image_id, truths in ((i, evaluation.cocoGt.imgToAnns[i]) for i in evaluation.params.imgIds):
        kept = [each for each in evaluation.cocoDt.imgToAnns[image_id] if each["score"] >= threshold]
        missed = {truth["id"]: truth for truth in truths}
        for found in sorted(kept, key=lambda each: (not matched[each["id"]], -each["score"])):
            others = [truth for truth in truths if truth["category_id"] != found["category_id"]]
            ious = [masks.iou([found["bbox"]], [truth["bbox"]], [0])[0, 0] for truth in others]
            nearest = others[int(np.argmax(ious))]["id"] if max(ious, default=0) >= 0.5 else None
            truth = missed.pop(matched[found["id"]] or nearest, None)
            matrix[truth["category_id"] - 1 if truth else background, found["category_id"] - 1] += 1
        for truth in missed.values():
            matrix[truth["category_id"] - 1, background] += 1
    return matrix


def check_figures_by_class(folder: Path, run: Path) -> Iterator[Finding]:
    result = json.loads(dtengine("eval", run, "--json", "--save-predictions", folder / "found.json"))
    tables = {name: np.array(table["values"], dtype=float) for name, table in result["tables"].items()}
    threshold = result["metrics"]["best_threshold"]
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(folder / "val/truth.json")
        evaluation = COCOeval(truth, truth.loadRes(str(folder / "found.json")), "bbox")
        evaluation.params.areaRng = evaluation.params.areaRng[:1]
        evaluation.evaluate()
        evaluation.accumulate()

    curves = evaluation.eval["precision"][0, :, :, 0, -1]
    error = np.abs(tables["bbox_precision_by_recall"] - curves).max()
    yield Finding(f"precision-recall curves, AP50 {curves.mean():.3f}", float(error), 1e-9)

    errors = []
    for ours, matches in zip(tables["bbox_rates_by_class"], matches_by_class(evaluation), strict=True):
        best = max(rates(*matches, score)[0] for score in matches[0])
        theirs = [*rates(*matches, threshold), *rates(*matches, ours[3]), best]
        own = ours[[0, 1, 2, 4, 5, 6, 4]]
        # A class that keeps no detection has no precision, and both sides must say so.
        errors.append(np.where(np.isnan(own) & np.isnan(theirs), 0, np.abs(own - theirs)))
    yield Finding("each class's rates and best threshold", float(np.max(errors)), 1e-9)

    matrix = confusions(evaluation, threshold)
    mix_ups = int(matrix[:-1, :-1].sum() - matrix.trace())
    error = np.abs(np.nan_to_num(tables["bbox_confusion"]) - matrix).max()
    yield Finding(f"confusion matrix, with {mix_ups} objects taken for another class", float(error), 0)


def check_labels(folder: Path) -> Iterator[Finding]:
    run = train_detector(folder)
    yield from check_written_labels(folder, run)
    yield from check_figures_by_class(folder, run)
