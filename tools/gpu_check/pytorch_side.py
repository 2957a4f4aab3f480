"""Times PyTorch on one workload: eager in fp32, eager in bf16, and compiled with CUDA graphs in bf16.

Each timing waits for a line of input, and is printed as a line of JSON.
"""

import argparse
import json
import sys
from dataclasses import replace

import torch

from bench.peer_tasks import build_task
from bench.pytorch_worker import compile_task, speed_of, training_step
from bench.serving import Step
from bench.workloads import Setting


def time_on_request(step: Step, setting: Setting) -> None:
    if not sys.stdin.readline():
        sys.exit("the input ended")
    warmup, timed = setting.steps
    speed_of(step, setting, warmup)
    speed = speed_of(step, setting, timed)
    torch.cuda.empty_cache()  # The next contender needs the memory.
    print(json.dumps({"images_per_second": speed}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("setting", type=lambda text: Setting(**json.loads(text)))
    parser.add_argument("--compile-only", action="store_true", help="only fill the compiler's cache")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = not arguments.compile_only
    task = build_task(arguments.setting, channels_last=True)
    bf16 = replace(arguments.setting, precision="bf16")
    if not arguments.compile_only:
        for setting in (arguments.setting, bf16):
            time_on_request(training_step(task, setting), setting)
    torch.backends.cuda.matmul.allow_tf32 = True  # As in dtengine's fastest settings.
    compile_task(task, bf16, "graphs")
    step = training_step(task, bf16)
    step()
    if not arguments.compile_only:
        time_on_request(step, bf16)


if __name__ == "__main__":
    main()
