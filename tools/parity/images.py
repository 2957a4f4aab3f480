"""Decoding and transforms beside Pillow and torchvision, as mean differences in levels of 255."""

from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from PIL import Image
from torchvision import transforms
from torchvision.transforms import functional

from parity import Finding, probe
from peer import Config


def write_samples(folder: Path) -> None:
    folder.mkdir(parents=True)
    noise = functional.to_pil_image(torch.rand(3, 30, 40))
    for mode in ("RGB", "L", "CMYK"):
        for progressive in (False, True):
            noise.resize((301, 203)).convert(mode).save(
                folder / f"{mode}-{progressive}.jpg", progressive=progressive
            )
    for mode in ("RGB", "RGBA", "L", "LA", "P", "1"):
        noise.resize((57, 90)).convert(mode).save(folder / f"{mode}.png")


def check_images(folder: Path) -> Iterator[Finding]:
    write_samples(folder / "images" / "class")
    cases: dict[str, tuple[list[Config], Callable[[Image.Image], Image.Image]]] = {
        "decoding": ([], lambda image: image),
        "resize, shorter side": ([{"name": "resize", "size": 64}], transforms.Resize(64)),
        "resize, both sides": ([{"name": "resize", "size": [33, 400]}], transforms.Resize((33, 400))),
        "center_crop": ([{"name": "center_crop", "size": [80, 100]}], transforms.CenterCrop((80, 100))),
        "horizontal_flip": ([{"name": "horizontal_flip", "probability": 1}], functional.hflip),
    }
    for name, (steps, reference) in cases.items():
        val = {"dataset": {"name": "image_folder", "root": folder / "images"}, "transforms": steps}
        ours = probe(
            folder,
            "pixels",
            {"model": {"name": "resnet", "depth": 20}, "data": {"batch_size": 1, "val": val}},
        )
        differences = []
        for path in (folder / "images" / "class").iterdir():
            theirs = functional.pil_to_tensor(reference(Image.open(path).convert("RGB"))).permute(1, 2, 0)
            differences.append(float((ours[str(path)].double() - theirs).abs().mean()))
        yield Finding(f"{name}: worst of {len(differences)} files, in levels", max(differences), 0.1)
