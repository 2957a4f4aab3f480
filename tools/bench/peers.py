"""Other libraries as contenders. Each has processes of its own, which stay warm from round to round."""

import json
import multiprocessing
import multiprocessing.forkserver
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from multiprocessing.connection import Connection
from pathlib import Path
from unittest import mock

from bench.contenders import DTENGINE, Contender, config_of
from bench.machine import cache_folder, is_held_to_avx2
from bench.workloads import Setting
from peer import free_port, output_of, write_config

PYTORCH_VARIANTS = {
    "channels_last": "eager",
    "nchw": "eager in NCHW",
    "compiled": "compiled",
    "graphs": "compiled with CUDA graphs",
}
RUNTIMES = {"openvino": "OpenVINO", "onnxruntime": "ONNX Runtime"}

# glibc then keeps freed memory, in huge pages, as dtengine's allocator does.
KEEP_MEMORY = {
    "GLIBC_TUNABLES": f"glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold={2**40}:glibc.malloc.hugetlb=1"
}


def pytorch_variables() -> dict[str, str]:
    """What PyTorch's environment needs: malloc's settings, and a compiler for torch.compile."""
    compiler = Path(sys.executable).with_name("g++")
    return KEEP_MEMORY | ({"CXX": str(compiler)} if compiler.exists() else {})


@contextmanager
def served_by(label: str, workers: dict[int, Connection]) -> Iterator[Contender]:
    """The workers, by process id, run bench.serving. The first one's answers count."""

    def send(number: signal.Signals) -> None:
        for worker in workers:
            with suppress(ProcessLookupError):
                os.kill(worker, number)

    def answer() -> dict[str, float]:
        try:
            first, *_ = (connection.recv() for connection in workers.values())
        except EOFError:
            sys.exit(f"{label} failed")
        send(signal.SIGSTOP)  # Idle threads spin for a while, which would slow the next contender.
        return dict(first)

    def measure() -> float:
        send(signal.SIGCONT)
        for connection in workers.values():
            connection.send(None)
        found = answer()
        contender.peak_mb = found["peak_mb"]
        return found["images_per_second"]

    try:
        parameters = answer().get("parameters")
        contender = Contender(measure, parameters=None if parameters is None else int(parameters))
        yield contender
    finally:
        send(signal.SIGKILL)  # Tearing a process group down can deadlock on the GIL.


def work_in_pytorch(connection: Connection, setting: Setting, variant: str, meeting: dict[str, str]) -> None:
    from bench import pytorch_worker  # Only the forks need PyTorch.

    os.environ.update(meeting)
    pytorch_worker.work(connection, setting, variant)


def start_fork_server() -> None:
    """It imports PyTorch once, and each worker is a fork of it, with a heap of its own."""
    compiled = cache_folder() / "inductor" / ("avx2" if is_held_to_avx2() else "native")
    variables = pytorch_variables() | {"TORCHINDUCTOR_CACHE_DIR": str(compiled), "GLOO_SOCKET_IFNAME": "lo"}
    # Workers are killed, so the resource tracker frees their semaphores, and would warn of that.
    variables["PYTHONWARNINGS"] = "ignore:resource_tracker"
    # It passes over those that are not installed.
    multiprocessing.set_forkserver_preload(["bench.pytorch_worker", "torchvision", "timm"])
    with mock.patch.dict(os.environ, variables):
        multiprocessing.forkserver.ensure_running()


@contextmanager
def pytorch(setting: Setting, variant: str) -> Iterator[Contender]:
    start_fork_server()
    meeting = {"WORLD_SIZE": str(setting.ranks), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    workers = {}
    for rank in range(setting.ranks):
        ours, theirs = multiprocessing.Pipe()
        process = multiprocessing.get_context("forkserver").Process(
            target=work_in_pytorch, args=(theirs, setting, variant, meeting | {"RANK": str(rank)})
        )
        with theirs:
            process.start()
        assert process.pid
        workers[process.pid] = ours
    with served_by(f"PyTorch, {PYTORCH_VARIANTS[variant]}, on {setting.name}", workers) as contender:
        yield contender


@contextmanager
def exported(setting: Setting) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        file = Path(name) / "model.onnx"
        config = write_config(file.parent, config_of(setting) | {"precision": "fp32"})
        output_of(DTENGINE, "export", config, "--allow-untrained", "--out", file, f"--size={setting.pixels}")
        yield file


@contextmanager
def runtime(setting: Setting, name: str, file: Path) -> Iterator[Contender]:
    """One of RUNTIMES, on an ONNX file."""
    ours, theirs = multiprocessing.Pipe()
    arguments = [str(theirs.fileno()), json.dumps(asdict(setting)), name, str(file)]
    command = [os.environ["DTENGINE_ONNX_PYTHON"], "-m", "bench.runtime_worker", *arguments]
    with ExitStack() as stack:
        with theirs:
            process = stack.enter_context(subprocess.Popen(command, pass_fds=[theirs.fileno()]))
        yield stack.enter_context(served_by(f"{RUNTIMES[name]} on {setting.name}", {process.pid: ours}))
