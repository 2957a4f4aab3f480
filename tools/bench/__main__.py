"""Times whole training steps, dtengine's and PyTorch's in turn on the same hardware."""

import argparse
import os
import statistics
from contextlib import AbstractContextManager, ExitStack

from bench import WORKLOADS, Setting
from bench.contenders import Measure, dtengine, pytorch


def median_speeds(
    setting: Setting, contenders: dict[str, AbstractContextManager[Measure]], rounds: int
) -> list[float]:
    speeds: dict[str, list[float]] = {label: [] for label in contenders}
    with ExitStack() as stack:
        measures = {label: stack.enter_context(contender) for label, contender in contenders.items()}
        for _ in range(rounds):
            for label, measure in measures.items():
                speeds[label].append(measure())

    workload = setting.workload
    print(f"\n{setting.name}, {workload.pixels} px, batch {workload.batch}, {setting.precision}")
    print(f"images/s: median of {rounds} rounds (least to most), {setting.device} x {setting.threads}")
    for label, values in speeds.items():
        print(f"  {label:32}{statistics.median(values):8.1f}  ({min(values):.1f} to {max(values):.1f})")
    return [statistics.median(values) for values in speeds.values()]


def compare_speed(setting: Setting, rounds: int) -> None:
    contenders: dict[str, AbstractContextManager[Measure]] = {
        "dtengine": dtengine(setting),
        "PyTorch, channels-last, tuned": pytorch(setting, channels_last=True, tuned=True),
        "PyTorch, NCHW, tuned": pytorch(setting, channels_last=False, tuned=True),
        "PyTorch, defaults": pytorch(setting, channels_last=False, tuned=False),
    }
    ours, *theirs = median_speeds(setting, contenders, rounds)
    print(f"  {'dtengine over the best PyTorch':32}{ours / max(theirs):8.2f}", flush=True)


def compare_scaling(rounds: int) -> None:
    one, two = (Setting("resnet18", threads=1, ranks=ranks) for ranks in (1, 2))
    contenders: dict[str, AbstractContextManager[Measure]] = {
        "dtengine, 1 rank": dtengine(one),
        "dtengine, 2 ranks": dtengine(two),
        "PyTorch, tuned, 1 rank": pytorch(one, channels_last=True, tuned=True),
        "PyTorch, tuned, DDP on 2 ranks": pytorch(two, channels_last=True, tuned=True),
    }
    ours_1, ours_2, theirs_1, theirs_2 = median_speeds(one, contenders, rounds)
    print(f"  {'2 ranks over 1, dtengine':32}{ours_2 / ours_1:8.2f}")
    print(f"  {'2 ranks over 1, PyTorch':32}{theirs_2 / theirs_1:8.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/dev bench", description=__doc__)
    parser.add_argument("--only", choices=WORKLOADS, action="append", help="a workload; by default, all")
    parser.add_argument(
        "--scaling", action="store_true", help="two ranks of one core each against one, beside DDP"
    )
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--precision", choices=("fp32", "bf16"), default="fp32")
    arguments = parser.parse_args()

    print("'tuned' PyTorch has fused SGD, and malloc set to keep memory", flush=True)
    if arguments.scaling:
        compare_scaling(arguments.rounds)
        return
    for name in arguments.only or WORKLOADS:
        setting = Setting(name, arguments.threads, device=arguments.device, precision=arguments.precision)
        compare_speed(setting, arguments.rounds)


if __name__ == "__main__":
    main()
