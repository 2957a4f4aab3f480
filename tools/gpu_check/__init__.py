"""For a host that has only GCC, nvcc, CMake and pip's PyTorch."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent.parent
PACK = ROOT / "build-pack" / "dependencies.tar.gz"
