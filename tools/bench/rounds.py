"""Contenders take turns, so that a noisy machine treats them alike. Progress goes to the standard error."""

import statistics
import sys
from collections.abc import Callable, Collection, Mapping, Sequence

Speeds = dict[str, list[float]]  # Of each round, by contender.

# After two rounds, a contender leaves if a rival was this many times as fast in every round.
CLEAR_LEAD = 1.25


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def is_clearly_behind(own: Sequence[float], other: Sequence[float]) -> bool:
    return len(other) >= len(own) >= 2 and min(ratios(other[: len(own)], own)) > CLEAR_LEAD


def take_turns(
    title: str,
    measures: Mapping[str, Callable[[], float]],
    rounds: int,
    rivals: Collection[Collection[str]] = (),
    after_round: Callable[[], None] = lambda: None,
) -> Speeds:
    """Only the fastest of each set of rivals is of interest, so the result lacks those that fell behind."""
    say(f"\n{title}")
    speeds: Speeds = {label: [] for label in measures}
    running = list(measures)
    for _ in range(rounds):
        running = [
            label
            for label in running
            if not any(
                is_clearly_behind(speeds[label], speeds[other])
                for group in rivals
                if label in group
                for other in group
            )
        ]
        for label in running:
            speeds[label].append(measures[label]())
        after_round()
    for label, values in speeds.items():
        rounded = " ".join(f"{value:.4g}" for value in values)
        say(f"  {label:40}{statistics.median(values):9.4g}  ({rounded})")
    return {label: speeds[label] for label in running}


def ratios(ours: Sequence[float], theirs: Sequence[float]) -> list[float]:
    return [a / b for a, b in zip(ours, theirs, strict=True)]


def median_ratio(ours: Sequence[float], theirs: Sequence[float]) -> float:
    return statistics.median(ratios(ours, theirs))


def fastest(speeds: Speeds, labels: Collection[str]) -> str:
    return max(
        (label for label in labels if label in speeds), key=lambda label: statistics.median(speeds[label])
    )
