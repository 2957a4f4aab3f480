"""Kills a run on two ranks at random moments, fills its disk and damages its checkpoints.

It must still end on the unbroken run's weights and metrics, with flat memory and no process left over.
"""

import argparse
import contextlib
import json
import os
import random
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

PROGRAM = Path(__file__).resolve().parent.parent / "build" / "bin" / "dtengine"
STEPS_PER_KILL = 12
MOST_GROWTH = 0.05
SECONDS_TO_END = 30
SECONDS_TO_HANG = 300

CONFIG = """
device: cpu
threads: 1
model: {name: resnet, depth: 20, base_width: 8}
blocks: [repvgg]
data:
  batch_size: 16
  train:
    dataset: {name: synthetic, size: 12, length: 400}
    transforms: [{name: random_crop, size: 12, padding: 2}, horizontal_flip, mixup]
  val:
    dataset: {name: synthetic, size: 12, length: 75, seed: 1}
optimizer: {name: adamw, lr: 0.003}
schedule: {name: cosine, warmup: {length: 100 steps}}
train: {log_every: 3 steps, ema: {decay: 0.9}}
eval: {every: 10 steps}
checkpoint: {every: 4 steps, keep: 3}
distributed: {processes: 2}
"""


class Attempt:
    """One start of a run. It has a session of its own, by which its processes are known."""

    def __init__(self, folder: Path, name: str, steps: int, file_limit: int | None = None) -> None:
        def limit_files() -> None:
            if file_limit is not None:
                resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))

        self.run = folder / name
        self.log = folder / "output.txt"
        self.started = time.monotonic()
        with self.log.open("w") as log:
            self.launcher = subprocess.Popen(
                [PROGRAM, "run", "soak.yaml", f"output_dir={name}", f"train.length={steps} steps"],
                cwd=folder,
                stdout=log,
                stderr=log,
                start_new_session=True,
                preexec_fn=limit_files,
            )

    def processes(self) -> list[int]:
        found = []
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                state, _, _, session = stat.read_text().rpartition(")")[2].split()[:4]
                if int(session) == self.launcher.pid and state != "Z":
                    found.append(int(stat.parent.name))
        return found

    def ranks(self) -> list[int]:
        return [process for process in self.processes() if process != self.launcher.pid]

    def step(self) -> int:
        """The last that this attempt has logged."""
        lines = [line for line in self.log.read_text().split("\n")[:-1] if " images/s " in line]
        return int(lines[-1].partition("step ")[2].partition("/")[0]) if lines else 0

    def is_running(self) -> bool:
        if time.monotonic() - self.started > SECONDS_TO_HANG + self.step():
            self.fail("it hangs")
        return self.launcher.poll() is None

    def end(self) -> int:
        """Waits for every process to go, and gives the launcher's exit status."""
        deadline = time.monotonic() + SECONDS_TO_END
        while self.processes():
            if time.monotonic() > deadline:
                self.fail(f"processes {self.processes()} are left over")
            time.sleep(0.01)
        return self.launcher.wait()

    def fail(self, reason: str) -> None:
        send(signal.SIGKILL, self.processes())
        sys.exit(f"FAILED: {reason}. Its output ends:\n{self.log.read_text()[-2000:]}")


def send(number: signal.Signals, processes: list[int]) -> None:
    for process in processes:
        with contextlib.suppress(ProcessLookupError):
            os.kill(process, number)


def megabytes(processes: list[int]) -> float:
    pages = 0
    for process in processes:
        with contextlib.suppress(OSError):
            pages += int(Path(f"/proc/{process}/statm").read_text().split()[1])
    return pages * resource.getpagesize() / 1e6


def run_to_end(attempt: Attempt) -> list[float]:
    """Gives the ranks' resident memory while they trained."""
    memory = []
    while attempt.is_running():
        if attempt.step() > 0:
            memory.append(megabytes(attempt.ranks()))
        time.sleep(0.25)
    if attempt.end() != 0:
        attempt.fail("it did not finish")
    return memory


@dataclass
class Soak:
    folder: Path
    steps: int
    rng: random.Random
    events: Counter[str] = field(default_factory=Counter)
    memory: list[float] = field(default_factory=list)

    def start(self, file_limit: int | None = None) -> Attempt:
        return Attempt(self.folder, "broken", self.steps, file_limit)

    def kill(self, after_step: int) -> None:
        """One kill in five falls in the start-up, and the others in a step, a save or an evaluation."""
        attempt = self.start()
        if self.rng.random() < 0.2:
            time.sleep(self.rng.uniform(0, 1.5))
        else:
            while attempt.is_running() and attempt.step() < max(after_step, 1):
                time.sleep(0.01)
            time.sleep(self.rng.uniform(0, 0.2))
            self.memory.append(megabytes(attempt.ranks()))
        if not attempt.is_running():
            attempt.fail("it ended before it was killed")
        ranks = attempt.ranks()
        victims = {"the launcher": [attempt.launcher.pid], "every process": attempt.processes()}
        if ranks:
            victims["one rank"] = [self.rng.choice(ranks)]
        name = self.rng.choice(sorted(victims))
        number = signal.SIGTERM if self.rng.random() < 0.15 else signal.SIGKILL
        send(number, victims[name])
        if attempt.end() == 0:
            attempt.fail(f"it exited with 0 after {number.name} to {name}")
        self.events[f"{number.name} to {name}"] += 1

    def checkpoints(self) -> list[Path]:
        return sorted((self.folder / "broken" / "checkpoints").glob("*.safetensors"))

    def limit_files(self) -> None:
        attempt = self.start(self.rng.randrange(20_000, self.checkpoints()[-1].stat().st_size - 10_000))
        while attempt.is_running():
            time.sleep(0.05)
        if attempt.end() not in (1, 2) or "File too large" not in attempt.log.read_text():
            attempt.fail("it did not report the file-size limit")
        self.events["file-size limit"] += 1

    def damage_checkpoint(self) -> None:
        path = self.checkpoints()[-1]
        content = bytearray(path.read_bytes())
        place = self.rng.randrange(len(content))
        if self.rng.random() < 0.5:
            content[place] ^= 1 << self.rng.randrange(8)
            self.events["checkpoint with a flipped bit"] += 1
        else:
            del content[place:]
            self.events["checkpoint cut short"] += 1
        path.write_bytes(content)


def metrics(run: Path) -> list[dict[str, object]]:
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    timings = ("time", "images_per_second", "data_wait")
    return [{key: value for key, value in line.items() if key not in timings} for line in lines]


def is_flat(what: str, memory: list[float]) -> bool:
    """The second quarter against the last, since buffers and caches fill in the first."""
    quarter = max(len(memory) // 4, 1)
    early, late = statistics.median(memory[quarter : 2 * quarter]), statistics.median(memory[-quarter:])
    print(f"resident memory {what}: {early:.0f} MB early, {late:.0f} MB late")
    return late <= early * (1 + MOST_GROWTH)


def soak_in(folder: Path, kills: int, seed: int) -> bool:
    (folder / "soak.yaml").write_text(CONFIG)
    soak = Soak(folder, steps=STEPS_PER_KILL * kills + 100, rng=random.Random(seed))
    unbroken_memory = run_to_end(Attempt(folder, "unbroken", soak.steps))
    for kill in range(1, kills + 1):
        soak.kill(after_step=STEPS_PER_KILL * kill)
        if kill % 10 == 0 and len(soak.checkpoints()) == 3:
            soak.limit_files()
            soak.damage_checkpoint()
            print(f"{kill} kills", flush=True)
    run_to_end(soak.start())

    for event, count in sorted(soak.events.items()):
        print(f"{count:4}  {event}")
    broken, unbroken = folder / "broken", folder / "unbroken"
    verdicts = {
        f"equal {name}": (broken / name).read_bytes() == (unbroken / name).read_bytes()
        for name in ("final.safetensors", "best.safetensors", "result.json")
    }
    verdicts["equal metrics.jsonl"] = metrics(broken) == metrics(unbroken)
    verdicts["flat memory in one start"] = is_flat("of the unbroken run", unbroken_memory)
    verdicts["flat memory over resumes"] = is_flat("at the kills", soak.memory)
    verdicts["no unfinished file"] = not any(broken.rglob("*.partial"))
    for name, holds in verdicts.items():
        print(f"{name}: {'ok' if holds else 'FAILED'}")
    return all(verdicts.values())


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev soak", description=__doc__)
    parser.add_argument("--kills", type=int, default=200, help="at least 20")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.kills < 20:
        parser.error("--kills must be at least 20, or there are too few for every kind of harm")
    with tempfile.TemporaryDirectory(prefix="dtengine-soak-") as folder:
        return 0 if soak_in(Path(folder), arguments.kills, arguments.seed) else 1


if __name__ == "__main__":
    sys.exit(main())
