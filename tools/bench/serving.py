"""A worker's side of a race."""

import statistics
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path

from bench.workloads import Setting

Step = Callable[[], object]


def median_speed(step: Step, setting: Setting, steps: int) -> float:
    """In images a second, as `dtengine bench` has it."""
    speeds = []
    for _ in range(steps):
        start = time.perf_counter()
        step()
        speeds.append(setting.batch * setting.ranks / (time.perf_counter() - start))
    return statistics.median(speeds)


def resident_peak_mb() -> float:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def serve(
    connection: Connection,
    facts: dict[str, float],
    measure: Callable[[], float],
    peak_mb: Callable[[], float] = resident_peak_mb,
) -> None:
    """Says that the worker is ready, and then times a round for each request."""
    connection.send(facts)
    while True:
        connection.recv()
        connection.send({"images_per_second": measure(), "peak_mb": peak_mb()})
