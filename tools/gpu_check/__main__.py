"""Tests and times dtengine on a host with only pip's PyTorch 2.11, torchvision and timm, and no network.

`tools/gpu-check --pack` builds build-pack/ where tools/dev works. Copy that folder to the host, and run the
gpu-check in it. The exit status is 0 if all passed, 1 if something failed, and 3 if something was not run.
"""

import argparse
import importlib.util
import signal
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from bench.workloads import WORKLOADS
from gpu_check import speed
from gpu_check.check import STAGES, check
from gpu_check.host import Host

# Of the whole time, for ending the processes and removing the files.
SECONDS_TO_END = 10


def find_bundle() -> Path:
    tools = Path(__file__).resolve().parent.parent
    for folder in (tools, tools.parent / "build-pack"):
        if (archive := folder / "dtengine.tar.xz").exists():
            return archive
    sys.exit("gpu-check: there is no bundle; make it with `tools/gpu-check --pack` where tools/dev works")


def unpack(folder: Path) -> Path:
    torch = importlib.util.find_spec("torch")
    if torch is None or torch.origin is None:
        sys.exit(f"gpu-check: {sys.executable} has no PyTorch; install it with `pip install torch==2.11.0`")
    with tarfile.open(find_bundle()) as bundle:
        bundle.extractall(folder, filter="data")
    for name in ("torch", "nvidia"):
        (folder / name).symlink_to(Path(torch.origin).parent.parent / name)
    return folder / "dtengine"


def main() -> int:
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    parser.add_argument("stages", nargs="*", metavar="STAGE", help=f"{', '.join(STAGES)}; by default, all")
    parser.add_argument("--minutes", type=float, default=8, help="time for the whole check; by default, 8")
    parser.add_argument(
        "--limit", type=float, default=150, metavar="SECONDS", help="time for one process; by default, 150"
    )
    parser.add_argument(
        "--only",
        choices=[name for name, workload in WORKLOADS.items() if workload.peer],
        action="append",
        help=f"a workload to time; by default, {', '.join(speed.WORKLOADS)}",
    )
    parser.add_argument(
        "--device", choices=("cuda", "cpu"), default="cuda", help="cpu tries the bundle where there is no GPU"
    )
    parser.add_argument("--out", type=Path, default=Path("gpu-check-results"), help="the folder for the log")
    arguments = parser.parse_args()
    if unknown := set(arguments.stages) - set(STAGES):
        parser.error(f"no stage is named {', '.join(unknown)}; choose from {', '.join(STAGES)}")

    deadline = time.monotonic() + 60 * arguments.minutes - SECONDS_TO_END
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda given, _: sys.exit(128 + given))  # Which also ends its processes.
    arguments.out.mkdir(parents=True, exist_ok=True)
    log_path = arguments.out / "gpu-check.log"
    print(f"gpu-check: the whole output of every process goes to {log_path}")
    # The log stays open for the threads that end after an interruption.
    log = log_path.open("a")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        host = Host(unpack(Path(folder)), log, deadline, arguments.limit, arguments.device)
        return check(host, arguments.stages or STAGES, arguments.only or speed.WORKLOADS)


if __name__ == "__main__":
    sys.exit(main())
