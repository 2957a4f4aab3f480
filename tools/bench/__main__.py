"""Times whole training steps, dtengine's and PyTorch's in turn on the same hardware."""

import argparse
import os
import tempfile
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

from bench import WORKLOADS, Setting, report_speeds
from bench.contenders import Measure, dtengine, pytorch


def median_speeds(
    setting: Setting, contenders: dict[str, AbstractContextManager[Measure]], rounds: int
) -> list[float]:
    workload = setting.workload
    title = f"{setting.name}, {workload.pixels} px, batch {workload.batch}, {setting.precision}"
    with ExitStack() as stack:
        measures = {label: stack.enter_context(contender) for label, contender in contenders.items()}
        return report_speeds(f"{title}, {setting.device} x {setting.threads}", measures, rounds)


def measure_others(arguments: argparse.Namespace) -> None:
    from bench import data, fusion  # They need packages that a GPU host may lack.

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if arguments.fusion:
            fusion.compare_fusion(folder, arguments.threads, arguments.rounds)
        if arguments.lists:
            data.measure_lists(folder)
        if arguments.coco:
            data.compare_coco_opening(folder)
            data.compare_coco_scoring(folder)
        if arguments.loader:
            data.compare_loading(folder, arguments.loader, arguments.rounds)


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
    parser.add_argument("--fusion", action="store_true", help="RepVGG-A0's latency, fused and not")
    parser.add_argument(
        "--loader", type=Path, metavar="DIR", help="loading class folders, beside torchvision"
    )
    parser.add_argument("--lists", action="store_true", help="opening lists of 1.3 and 13 million images")
    parser.add_argument(
        "--coco", action="store_true", help="opening and scoring COCO files, beside pycocotools"
    )
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--precision", choices=("fp32", "bf16"), default="fp32")
    arguments = parser.parse_args()

    if arguments.fusion or arguments.loader or arguments.lists or arguments.coco:
        measure_others(arguments)
        return
    print("'tuned' PyTorch has fused SGD, and malloc set to keep memory", flush=True)
    if arguments.scaling:
        compare_scaling(arguments.rounds)
        return
    for name in arguments.only or WORKLOADS:
        setting = Setting(name, arguments.threads, device=arguments.device, precision=arguments.precision)
        compare_speed(setting, arguments.rounds)


if __name__ == "__main__":
    main()
