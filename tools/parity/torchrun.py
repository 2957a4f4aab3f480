"""Real torchrun must give the weights of dtengine's own launcher, to the bit."""

import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from safetensors.torch import load_file

from parity import Finding, worst_error
from peer import PROGRAMS, free_port, output_of, write_config

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--no-python"]
CONFIG = {
    "device": "cpu",
    "threads": 1,
    "model": {"name": "resnet", "depth": 20, "dropout": 0.1},
    "data": {"batch_size": 16, "train": {"dataset": {"name": "synthetic", "size": 16}}},
    "optimizer": {"name": "sgd", "lr": 0.01, "momentum": 0.9},
    "train": {"length": "60 steps", "sync_bn": True},
    "checkpoint": {"every": "10 steps", "keep": 9},
    "distributed": {"timeout": "60 s"},
}


@contextmanager
def started(command: list[str], log: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Waits for it to succeed on leaving."""
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            yield process
            process.wait(timeout=240)
        finally:
            process.kill()
    if process.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{log.read_text()}")


def kill_a_rank_after(checkpoint: Path, agent: subprocess.Popen[bytes]) -> None:
    while not checkpoint.exists() and agent.poll() is None:
        time.sleep(0.01)
    children = output_of("pgrep", "--parent", str(agent.pid), "dtengine").split()
    os.kill(int(children[-1]), signal.SIGKILL)


@contextmanager
def two_machines() -> Iterator[list[str]]:
    """Two network namespaces that are joined to each other and to nothing else."""
    names = [f"dtengine-{os.getpid()}-{index}" for index in range(2)]
    try:
        for name in names:
            output_of("ip", "netns", "add", name)
        output_of(
            "ip",
            "-n",
            names[0],
            "link",
            "add",
            "wire",
            "type",
            "veth",
            "peer",
            "name",
            "wire",
            "netns",
            names[1],
        )
        for index, name in enumerate(names):
            output_of("ip", "-n", name, "address", "add", f"192.0.2.{index + 1}/24", "dev", "wire")
            for device in ("lo", "wire"):
                output_of("ip", "-n", name, "link", "set", device, "up")
        yield names
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], check=False)


def check_torchrun(folder: Path) -> Iterator[Finding]:
    config = write_config(folder, CONFIG)

    def dtengine(name: str) -> list[str]:
        return [str(PROGRAMS / "dtengine"), "run", str(config), f"output_dir={folder / name}"]

    def finding(what: str, name: str) -> Finding:
        ours, reference = (load_file(folder / run / "final.safetensors") for run in (name, "own"))
        return Finding(f"torchrun, {what}: worst weight", worst_error(ours, reference, ""), 0)

    output_of(*dtengine("own"), "distributed.processes=2")
    local = [*TORCHRUN, "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    output_of(*local, *dtengine("plain"))
    yield finding("2 ranks", "plain")

    with started(
        [*local, "--max-restarts=1", *dtengine("killed"), "--restart"], folder / "killed.log"
    ) as agent:
        kill_a_rank_after(folder / "killed" / "checkpoints" / "step-000000010.safetensors", agent)
    if "resuming after step" not in (folder / "killed.log").read_text():
        sys.exit("torchrun's second attempt did not resume")
    yield finding("restarted after a rank was killed", "killed")

    if os.geteuid() != 0 or shutil.which("ip") is None:
        print("torchrun on two machines is not checked: network namespaces need root and iproute2")
        return
    with two_machines() as (first, second):
        node = [*TORCHRUN, "--nnodes=2", "--master-addr=192.0.2.1", "--master-port=29500"]
        with (
            started(
                ["ip", "netns", "exec", first, *node, "--node-rank=0", *dtengine("apart")], folder / "0.log"
            ),
            started(
                ["ip", "netns", "exec", second, *node, "--node-rank=1", *dtengine("apart")], folder / "1.log"
            ),
        ):
            pass
    yield finding("two machines", "apart")
