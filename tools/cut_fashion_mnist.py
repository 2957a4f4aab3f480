"""Cuts the demo's slice of Fashion-MNIST from the whole set: the first images of each class, in their order.

    python tools/cut_fashion_mnist.py [FOLDER]

FOLDER has the four original files. By default it is where Debian's dataset-fashion-mnist puts them.
"""

import gzip
import struct
import sys
from collections import Counter
from pathlib import Path

DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")
SLICE_FOLDER = Path(__file__).resolve().parent.parent / "data" / "fashion_mnist_slice"
IMAGES_PER_CLASS = {"train": 600, "t10k": 100}
SIDE = 28


def write_idx(path: Path, shape: tuple[int, ...], values: bytes) -> None:
    header = struct.pack(f">BBBB{len(shape)}I", 0, 0, 8, len(shape), *shape)
    path.write_bytes(gzip.compress(header + values, mtime=0))


def cut(source: Path, split: str, per_class: int) -> None:
    images_name, labels_name = f"{split}-images-idx3-ubyte.gz", f"{split}-labels-idx1-ubyte.gz"
    pixels = gzip.decompress((source / images_name).read_bytes())[16:]
    labels = gzip.decompress((source / labels_name).read_bytes())[8:]

    seen: Counter[int] = Counter()
    chosen = []
    for index, label in enumerate(labels):
        seen[label] += 1
        if seen[label] <= per_class:
            chosen.append(index)

    area = SIDE * SIDE
    images = b"".join(pixels[index * area : (index + 1) * area] for index in chosen)
    write_idx(SLICE_FOLDER / images_name, (len(chosen), SIDE, SIDE), images)
    write_idx(SLICE_FOLDER / labels_name, (len(chosen),), bytes(labels[index] for index in chosen))


def main() -> None:
    source = Path(sys.argv[1]) if len(sys.argv) > 1 else DEBIAN_FOLDER
    for split, per_class in IMAGES_PER_CLASS.items():
        cut(source, split, per_class)


if __name__ == "__main__":
    main()
