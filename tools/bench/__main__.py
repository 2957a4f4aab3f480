"""Times whole training steps, dtengine's and PyTorch's in turn on the same hardware."""

import argparse
import os
import statistics
import tempfile
from dataclasses import replace
from pathlib import Path

from bench import WORKLOADS, Setting
from bench.contenders import profile
from bench.speed import compare_scaling, compare_speed, compare_time_to_accuracy, sgemm_peak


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


def compare_workloads(settings: list[Setting], rounds: int, is_quick: bool) -> None:
    peak = sgemm_peak(settings[0].threads) if settings[0].device == "cpu" else None
    if peak:
        print(f"the sgemm peak is {peak / 1e9:.0f} GFLOP/s", flush=True)
    ratios = [(setting, compare_speed(setting, rounds, peak, is_quick)) for setting in settings]
    classifiers = [ratio for setting, ratio in ratios if not setting.workload.detects]
    if len(classifiers) > 1:
        mean = statistics.geometric_mean(classifiers)
        print(f"\ngeometric mean of {len(classifiers)} classifier rows: {mean:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/dev bench", description=__doc__)
    parser.add_argument("--only", choices=WORKLOADS, action="append", help="a workload; by default, all")
    parser.add_argument(
        "--infer", action="store_true", help="fused inference at batch 1 and 32, with ONNX Runtime"
    )
    parser.add_argument("--profile", action="store_true", help="only dtengine's time, by phase and layer")
    parser.add_argument(
        "--scaling", action="store_true", help="two ranks of one core each against one, beside DDP"
    )
    parser.add_argument("--fashion", action="store_true", help="time to 0.91 on all of Fashion-MNIST")
    parser.add_argument("--fusion", action="store_true", help="RepVGG-A0's latency, fused and not")
    parser.add_argument(
        "--loader", type=Path, metavar="DIR", help="loading class folders, beside torchvision"
    )
    parser.add_argument("--lists", action="store_true", help="opening lists of 1.3 and 13 million images")
    parser.add_argument(
        "--coco", action="store_true", help="opening and scoring COCO files, beside pycocotools"
    )
    parser.add_argument("--quick", action="store_true", help="of PyTorch's variants, only channels-last")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--precision", choices=("fp32", "bf16"), default="fp32")
    arguments = parser.parse_args()

    if arguments.fusion or arguments.loader or arguments.lists or arguments.coco:
        measure_others(arguments)
        return
    names = arguments.only or (["resnet18", "repvgg_a0"] if arguments.infer else WORKLOADS)
    settings = [
        Setting(name, arguments.threads, device=arguments.device, precision=arguments.precision)
        for name in names
    ]
    if arguments.infer:
        if any(setting.workload.detects for setting in settings):
            parser.error("--infer compares classifiers only")
        settings = [replace(setting, infer_batch=batch) for setting in settings for batch in (1, 32)]
    if arguments.profile:
        for setting in settings:
            profile(setting)
        return
    print("'tuned' PyTorch has fused SGD or folded norms, and malloc set to keep memory", flush=True)
    if arguments.scaling:
        compare_scaling(arguments.rounds)
    elif arguments.fashion:
        compare_time_to_accuracy(arguments.threads)
    else:
        compare_workloads(settings, arguments.rounds, arguments.quick)


if __name__ == "__main__":
    main()
