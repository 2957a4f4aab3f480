"""A real MLflow server on this machine, beside metrics.jsonl."""

import json
import os
import shutil
import signal
import subprocess
import time
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from parity import Finding
from parity.events import CONFIG, logged_series
from peer import PROGRAMS, free_port, output_of, write_config

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def wait_until(holds: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + 180
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(what)
        time.sleep(0.05)


class Server:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.port = free_port()
        self.uri = f"http://127.0.0.1:{self.port}"

    def get(self, route: str, body: dict[str, Any] | None = None, /, **query: str) -> bytes:
        request = urllib.request.Request(
            f"{self.uri}/{route}?{urllib.parse.urlencode(query)}",
            json.dumps(body).encode() if body else None,
            {"Content-Type": "application/json"},
        )
        with DIRECT.open(request, timeout=60) as answer:
            return bytes(answer.read())

    def is_up(self) -> bool:
        try:
            return self.get("health") == b"OK"
        except OSError:
            return False

    @contextmanager
    def running(self) -> Iterator[None]:
        programs = Path(os.environ["MLFLOW_PREFIX"]) / "bin"
        command = [f"{programs}/mlflow", "server", "--host=127.0.0.1", f"--port={self.port}", "--workers=1"]
        quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        with subprocess.Popen(
            [*command, "--backend-store-uri=sqlite:///mlflow.db"],
            cwd=self.folder,
            env={"PATH": f"{programs}:{os.defpath}", "HOME": str(self.folder), **quiet},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as server:
            try:
                wait_until(self.is_up, "the MLflow server does not start")
                yield
            finally:
                os.killpg(server.pid, signal.SIGKILL)

    def runs(self, experiment: str) -> list[dict[str, Any]]:
        found = json.loads(self.get("api/2.0/mlflow/experiments/get-by-name", experiment_name=experiment))
        body = {"experiment_ids": [found["experiment"]["experiment_id"]]}
        return list(json.loads(self.get("api/2.0/mlflow/runs/search", body)).get("runs", []))

    def has_metrics(self, experiment: str) -> bool:
        try:
            return any(run["data"].get("metrics") for run in self.runs(experiment))
        except OSError:
            return False

    def differences(self, experiment: str, run: Path) -> int:
        """In the number of runs, the status, any series, and either artifact."""
        first, *others = self.runs(experiment)
        identity = first["info"]["run_id"]
        served = {}
        for key in (metric["key"] for metric in first["data"]["metrics"]):
            history = json.loads(
                self.get(
                    "api/2.0/mlflow/metrics/get-history", run_id=identity, metric_key=key, max_results="25000"
                )
            )
            served[key] = sorted((int(each["step"]), each["value"]) for each in history["metrics"])
        logged = logged_series(run)
        wrong = sum(served.get(key) != logged.get(key) for key in served.keys() | logged.keys())
        for name in ("report.html", "final.safetensors"):
            wrong += self.get("get-artifact", run_id=identity, path=name) != (run / name).read_bytes()
        return wrong + len(others) + int(first["info"]["status"] != "FINISHED")


def later_histories(
    server: Server, folder: Path, command: Callable[..., list[str | Path]]
) -> Iterator[Finding]:
    """After the run `killed` has finished."""
    (original,) = server.runs("killed & more")
    shutil.copytree(folder / "killed", folder / "copy")
    output_of(*command("copy", "killed"), "train.length=251 epochs", "--allow-changes")
    both = server.runs("killed & more")
    yield Finding(
        "MLflow after a copy is resumed: what differs", (len(both) != 2) + (original not in both), 0
    )

    def shown_loss() -> float:
        run = next(
            run for run in server.runs("killed & more") if run["info"]["run_id"] == original["info"]["run_id"]
        )
        return float(next(each["value"] for each in run["data"]["metrics"] if each["key"] == "val/loss"))

    # Of two values at one step and time, MLflow would show the higher.
    wrong = 0
    for std in (0.01, 0.25):
        before = shown_loss()
        output_of(*command("killed"), f"data.normalize={{mean: 0.5, std: {std}}}", "--allow-changes")
        loss = json.loads((folder / "killed/result.json").read_text())["metrics"]["loss"]
        wrong += (shown_loss() != loss) + (before == loss)
    yield Finding("the same after the last step is evaluated again", wrong, 0)


def check_mlflow(folder: Path) -> Iterator[Finding]:
    server = Server(folder)
    # Long enough to outlast the retries of a request.
    longer = {
        "threads": 1,
        "train": {"length": "250 epochs", "log_every": "1 step"},
        "checkpoint": {"every": "50 steps"},
    }
    config = write_config(folder, CONFIG | longer)

    def command(name: str, experiment: str = "") -> list[str | Path]:
        tracked = f"mlflow={{uri: '{server.uri}', experiment: {experiment or name} & more, images: true}}"
        return [PROGRAMS / "dtengine", "run", config, f"output_dir={folder / name}", tracked]

    @contextmanager
    def started(name: str) -> Iterator[subprocess.Popen[bytes]]:
        """It is past its first checkpoint, of which the server knows, and is held there."""
        with subprocess.Popen(command(name), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
            try:
                wait_until(lambda: server.has_metrics(f"{name} & more"), "nothing reaches MLflow")
                run.send_signal(signal.SIGSTOP)
                if (folder / name / "result.json").exists():
                    raise RuntimeError("the run has ended too soon")
                yield run
            finally:
                run.kill()

    with ExitStack() as runs:
        with server.running():
            with started("killed"):
                pass
            output_of(*command("killed"))
            yield Finding(
                "MLflow after a kill and a resume: what differs",
                server.differences("killed & more", folder / "killed"),
                0,
            )
            yield from later_histories(server, folder, command)
            run = runs.enter_context(started("alone"))
        run.send_signal(signal.SIGCONT)
        wait_until(
            lambda: "The run goes on" in (folder / "alone/stdout.log").read_text(),
            "the run does not notice",
        )
        run.send_signal(signal.SIGSTOP)
        with server.running():
            run.send_signal(signal.SIGCONT)
            failed = run.wait() != 0
            yield Finding(
                "the same after the server was down for a while",
                failed + server.differences("alone & more", folder / "alone"),
                0,
            )
