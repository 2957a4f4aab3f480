"""Builds, tests and measures dtengine on a host with only GCC, nvcc, CMake and pip's PyTorch, and no network.

First run it with --pack where tools/dev works, then copy the clone, with build-pack/, to the host.
"""

import argparse
import importlib.util
import os
import subprocess
import sys
import time
from pathlib import Path

from gpu_check import PACK, ROOT
from gpu_check.pack import write_pack

CORES = len(os.sched_getaffinity(0))


def run(*command: str | Path, **variables: str) -> None:
    if subprocess.run(command, cwd=ROOT, env=os.environ | variables, check=False).returncode != 0:
        sys.exit(f"gpu-check: failed: {' '.join(map(str, command))}")


def build(folder: Path, arguments: argparse.Namespace) -> None:
    torch = importlib.util.find_spec("torch")
    if torch is None or torch.origin is None:
        sys.exit(f"gpu-check: {sys.executable} has no PyTorch; install it with `pip install torch==2.11.0`")
    if not PACK.exists():
        sys.exit(f"gpu-check: {PACK} is missing; make it with `tools/gpu-check --pack` where tools/dev works")

    dependencies = folder / "dependencies"
    dependencies.mkdir(parents=True, exist_ok=True)
    run("tar", "--extract", "--no-same-owner", "--file", PACK, "--directory", dependencies)
    libraries = f'"{dependencies / "lib"}"'
    linking = f"-L{libraries} -Wl,-rpath,{libraries} -Wl,-rpath-link,{libraries}"
    settings = {
        "CMAKE_MAKE_PROGRAM": dependencies / "bin" / "ninja",
        "CMAKE_PREFIX_PATH": f"{dependencies};{Path(torch.origin).parent}",
        "CMAKE_BUILD_TYPE": "Release",
        "DTENGINE_WERROR": "ON" if arguments.werror else "OFF",
        **{f"CMAKE_{kind}_LINKER_FLAGS": linking for kind in ("EXE", "SHARED", "MODULE")},
    }
    options = [f"-D{name}={value}" for name, value in settings.items()]
    # With a list, LibTorch's CMake files do not look for a GPU to ask.
    architectures = os.environ.get("TORCH_CUDA_ARCH_LIST", "8.0;9.0")
    run(
        "cmake",
        "-S",
        ROOT,
        "-B",
        folder,
        "-GNinja",
        "--log-level=ERROR",
        *options,
        TORCH_CUDA_ARCH_LIST=architectures,
    )
    run("cmake", "--build", folder, "--parallel", str(CORES), "--target", arguments.target)


def test(folder: Path, arguments: argparse.Namespace) -> None:
    """The tests that start the program, on the chosen device: resume, each precision, NCCL."""
    options = [
        "--output-on-failure",
        "--no-tests=error",
        "--timeout",
        "500",
        "--parallel",
        str(min(CORES, 6)),
    ]
    run(
        "ctest",
        "--test-dir",
        folder,
        "--label-regex",
        "cli_tests",
        *options,
        DTENGINE_TEST_DEVICE=arguments.device,
    )


def measure(folder: Path, arguments: argparse.Namespace) -> None:
    on_gpu = arguments.device == "cuda"
    for precision in ("fp32", "bf16") if on_gpu else ("fp32",):
        options = [
            f"--device={arguments.device}",
            f"--precision={precision}",
            f"--rounds={3 if on_gpu else 1}",
            "--only=resnet20",  # These two need no package but torch.
            "--only=resnet18",
        ]
        run(sys.executable, "-m", "bench", *options, DTENGINE_BUILD=str(folder))


def main() -> None:
    stages = {"build": build, "test": test, "measure": measure}
    parser = argparse.ArgumentParser(prog="tools/gpu-check", description=__doc__)
    parser.add_argument("stages", nargs="*", metavar="STAGE", help=f"of {', '.join(stages)}; by default, all")
    parser.add_argument("--pack", action="store_true", help=f"only write {PACK.relative_to(ROOT)}")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--folder", type=Path, default=ROOT / "build-gpu", help="where to build")
    parser.add_argument("--target", default="cli_tests", help="what to build")
    parser.add_argument("--werror", action="store_true", help="treat compiler warnings as errors")
    arguments = parser.parse_args()
    if unknown := set(arguments.stages) - set(stages):
        parser.error(f"no stage is named {', '.join(unknown)}; choose from {', '.join(stages)}")

    if arguments.pack:
        write_pack()
        return
    for name in arguments.stages or stages:
        start = time.monotonic()
        stages[name](arguments.folder.resolve(), arguments)
        print(f"gpu-check: {name} passed in {time.monotonic() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main()
