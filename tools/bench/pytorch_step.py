"""Times PyTorch's training step: for each line of input, one round, printed in images per second."""

import argparse
import json
import os
import sys
import time

import torch

from bench import SGD, Setting
from peer.models import avoid_strided_1x1_crash, basic_resnet


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("setting", type=lambda text: Setting(**json.loads(text)))
    parser.add_argument("--channels-last", action="store_true")
    parser.add_argument("--fused", action="store_true")
    arguments = parser.parse_args()
    setting: Setting = arguments.setting
    workload = setting.workload
    torch.set_num_threads(setting.threads)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False  # As in dtengine, fp32 means fp32.

    model = basic_resnet(workload.depth, workload.classes).to(setting.device)
    images = torch.randn(workload.batch, 3, workload.pixels, workload.pixels, device=setting.device)
    labels = torch.randint(workload.classes, (workload.batch,), device=setting.device)
    if arguments.channels_last:
        if setting.device == "cpu":
            avoid_strided_1x1_crash(model)
        model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        images = images.contiguous(memory_format=torch.channels_last)
    if setting.ranks > 1:
        torch.distributed.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    optimizer = torch.optim.SGD(
        model.parameters(),
        SGD["lr"],
        SGD["momentum"],
        weight_decay=SGD["weight_decay"],
        fused=arguments.fused,
    )

    def seconds_for(steps: int) -> float:
        start = time.perf_counter()
        for _ in range(steps):
            optimizer.zero_grad()
            with torch.autocast(setting.device, torch.bfloat16, enabled=setting.precision == "bf16"):
                loss = torch.nn.functional.cross_entropy(model(images), labels)
            loss.backward()
            optimizer.step()
        if setting.device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - start

    warmup, timed = setting.steps
    print(seconds_for(warmup), flush=True)
    for _ in sys.stdin:
        print(timed * workload.batch * setting.ranks / seconds_for(timed), flush=True)
    os._exit(0)  # Tearing a process group down can deadlock on the GIL.


if __name__ == "__main__":
    main()
