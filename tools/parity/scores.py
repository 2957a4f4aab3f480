"""The scores of multi-label classification and segmentation, from files, beside scikit-learn's."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn import metrics

from parity import Finding
from peer import PROGRAMS, Config, output_of, write_config

CLASSES = ["a", "b", "c", "d"]


def trained_scores(folder: Path, model: Config, dataset: Config, transforms: list[Config]) -> Config:
    """Of a short run, so that they are neither perfect nor trivial. It leaves saved.json."""
    split = {"dataset": dataset, "transforms": transforms}
    config = {
        "output_dir": folder / "run",
        "device": "cpu",
        "model": model,
        "data": {"batch_size": 10, "train": split, "val": split | {"allow_overlap": True}},
        "optimizer": {"name": "adamw", "lr": 0.003},
        "train": {"length": "20 steps"},
    }
    output_of(PROGRAMS / "dtengine", "run", write_config(folder, config), "--restart")
    output = output_of(
        PROGRAMS / "dtengine",
        "eval",
        folder / "run",
        "--json",
        "--save-predictions",
        folder / "saved.json",
        "data.batch_size=1",
    )
    scores: Config = json.loads(output)
    return scores


def check_multi_label(folder: Path) -> Iterator[Finding]:
    rng = np.random.default_rng(0)
    truth = rng.random((90, len(CLASSES))) < [0.5, 0.3, 0.6, 0.1]
    rows = ["image," + ",".join(CLASSES)]
    for index, flags in enumerate(truth):
        # Every third image is a copy, so that scores tie.
        if index % 3 != 2:
            pixels = rng.integers(0, 200, (8, 8, 3)) + 40 * flags[:3]
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{index:02}.png")
        rows.append(f"{index:02}.png," + ",".join(str(int(flag)) for flag in flags))
    (folder / "list.csv").write_text("\n".join(rows))
    ours = trained_scores(
        folder, {"name": "resnet", "depth": 20}, {"name": "image_list", "file": folder / "list.csv"}, []
    )
    scores = np.array([entry["scores"] for entry in json.loads((folder / "saved.json").read_text())])
    theirs = {
        "map": metrics.average_precision_score(truth, scores),
        "auc": metrics.roc_auc_score(truth, scores),
        "macro_f1": metrics.f1_score(truth, scores >= 0.5, average="macro"),
        "micro_f1": metrics.f1_score(truth, scores >= 0.5, average="micro"),
        "macro_precision": metrics.precision_score(truth, scores >= 0.5, average="macro", zero_division=0),
        "macro_recall": metrics.recall_score(truth, scores >= 0.5, average="macro"),
    }
    for name, score in theirs.items():
        yield Finding(f"multi-label {name} of {score:.3f}", abs(ours["metrics"][name] - score), 1e-12)

    table = ours["tables"]["precision_recall"]
    for label, row in enumerate(table["values"]):
        precision, recall, _ = metrics.precision_recall_curve(truth[:, label], scores[:, label])
        best = (2 * precision * recall / (precision + recall).clip(1e-300)).max()
        threshold = row[table["columns"].index("best_threshold")]
        error = abs(metrics.f1_score(truth[:, label], scores[:, label] >= threshold - 1e-12) - best)
        yield Finding(f"the best threshold of class {label} gives the best F1", error, 1e-12)


def check_segmentation(folder: Path) -> Iterator[Finding]:
    rng = np.random.default_rng(0)
    palette = rng.integers(0, 200, (256, 3), dtype=np.uint8)
    for name in ("images", "masks"):
        (folder / name).mkdir()
    for index in range(20):
        cells = Image.fromarray(rng.choice(np.array([0, 1, 2, 3, 255], np.uint8), (4, 4)))
        mask = cells.resize((int(rng.integers(20, 70)), int(rng.integers(20, 70))), Image.Resampling.NEAREST)
        pixels = palette[np.array(mask)]
        Image.fromarray(pixels + rng.integers(0, 50, pixels.shape, dtype=np.uint8)).save(
            folder / "images" / f"{index}.jpg"
        )
        mask.putpalette(palette.tobytes())
        mask.save(folder / "masks" / f"{index}.png")
    dataset = {
        "name": "mask_folder",
        "images": folder / "images",
        "masks": folder / "masks",
        "classes": CLASSES,
    }
    model = {"name": "unet", "width": 8, "backbone": {"name": "resnet", "depth": 20}}
    ours = trained_scores(folder, model, dataset, [{"name": "resize", "size": [32, 32]}])["metrics"]
    output_of(
        PROGRAMS / "dtengine", "predict", folder / "run", folder / "images", "--masks", folder / "predicted"
    )
    truth, predicted = (
        np.concatenate([np.array(Image.open(file)).ravel() for file in sorted((folder / name).iterdir())])
        for name in ("masks", "predicted")
    )
    scored = truth[truth != 255], predicted[truth != 255]
    theirs = {
        "miou": metrics.jaccard_score(*scored, average="macro"),
        "pixel_accuracy": metrics.accuracy_score(*scored),
    }
    for name, score in theirs.items():
        yield Finding(
            f"{name} of {score:.3f}, from the predicted masks' files", abs(ours[name] - score), 1e-12
        )


def check_scores(folder: Path) -> Iterator[Finding]:
    for check in (check_multi_label, check_segmentation):
        (folder / check.__name__).mkdir()
        yield from check(folder / check.__name__)
