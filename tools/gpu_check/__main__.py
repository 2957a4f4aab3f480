"""Tests and measures dtengine on a host with only pip's PyTorch 2.11, torchvision and timm, and no network.

`tools/gpu-check --pack` builds build-pack/ where tools/dev works. Copy that folder to the host, and run the
gpu-check in it. Each stage adds to its own log as it goes.
"""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench import WORKLOADS
from bench.speed import PYTORCH_VARIANTS

CORES = len(os.sched_getaffinity(0))
# Of the tests that start the program, those whose results depend on the device.
DEVICE_TESTS = "DetectionKernels.*:Precision.*:Resume.*"


@dataclass
class Host:
    tree: Path  # The unpacked bundle.
    device: str
    workloads: list[str]
    log: Path

    def start(self, *command: str | Path, **variables: str) -> subprocess.Popen[bytes]:
        environment = {"DTENGINE_BUILD": str(self.tree), "DTENGINE_TEST_DEVICE": self.device, **variables}
        with self.log.open("ab") as log:
            return subprocess.Popen(
                command, cwd=self.tree.parent, env=os.environ | environment, stdout=log, stderr=log
            )

    def passes(self, *command: str | Path) -> bool:
        return self.start(*command).wait() == 0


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


def test(host: Host) -> bool:
    shards = min(CORES, 8)
    results = []
    for program, chosen in (("cli_tests", DEVICE_TESTS), ("gpu_tests", "*")):
        processes = [
            host.start(
                host.tree / "bin" / program,
                f"--gtest_filter={chosen}",
                "--gtest_brief=1",
                GTEST_TOTAL_SHARDS=str(shards),
                GTEST_SHARD_INDEX=str(shard),
            )
            for shard in range(shards)
        ]
        results += [process.wait() == 0 for process in processes]
    return all(results)


def demo(host: Host) -> bool:
    config = host.tree / "share" / "dtengine" / "configs" / "quickstart.yaml"
    if not host.passes(host.tree / "bin" / "dtengine", "run", config, f"device={host.device}"):
        return False
    result = json.loads((host.tree.parent / "runs" / "quickstart" / "result.json").read_text())
    return bool(result["metrics"]["top1"] >= 0.88)


def compare(host: Host, *flags: str) -> bool:
    """One workload at a time, so that a failure or a time limit loses only that one."""
    rounds = f"--rounds={3 if host.device == 'cuda' else 1}"
    bench = [sys.executable, "-m", "bench", f"--device={host.device}", rounds, *flags]
    results = [host.passes(*bench, f"--only={name}") for name in host.workloads]
    return all(results)


STAGES: dict[str, Callable[[Host], bool]] = {
    "test": test,
    "demo": demo,
    "measure": lambda host: compare(
        host, *(f"--without={each}" for each in PYTORCH_VARIANTS if each != "channels_last")
    ),
    "compiled": compare,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    parser.add_argument(
        "stages", nargs="*", metavar="STAGE", help=f"of {', '.join(STAGES)}; by default, all but the last"
    )
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--only", choices=WORKLOADS, action="append", help="a workload; by default, all")
    parser.add_argument("--out", type=Path, default=Path("gpu-check-results"), help="the folder for the logs")
    arguments = parser.parse_args()
    if unknown := set(arguments.stages) - set(STAGES):
        parser.error(f"no stage is named {', '.join(unknown)}; choose from {', '.join(STAGES)}")

    arguments.out.mkdir(parents=True, exist_ok=True)
    failed = []
    with tempfile.TemporaryDirectory() as folder:
        tree = unpack(Path(folder))
        for name in arguments.stages or list(STAGES)[:-1]:
            log = arguments.out.resolve() / f"{name}.log"
            start = time.monotonic()
            if not STAGES[name](Host(tree, arguments.device, arguments.only or list(WORKLOADS), log)):
                failed.append(name)
            verdict = "failed" if name in failed else "passed"
            print(f"gpu-check: {name} {verdict} in {time.monotonic() - start:.0f} s; see {log}")
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
