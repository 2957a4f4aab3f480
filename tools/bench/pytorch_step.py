"""Times PyTorch's training step: for each line of input, one round, printed in images per second."""

import argparse
import sys
import time

import torch

from bench import SGD, WORKLOADS
from peer.models import avoid_strided_1x1_crash, resnet


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--channels-last", action="store_true")
    parser.add_argument("--fused", action="store_true")
    arguments = parser.parse_args()
    workload = WORKLOADS[arguments.workload]
    torch.set_num_threads(arguments.threads)

    model = resnet(workload.depth, workload.classes)
    images = torch.randn(workload.batch, 3, workload.pixels, workload.pixels)
    labels = torch.randint(workload.classes, (workload.batch,))
    if arguments.channels_last:
        avoid_strided_1x1_crash(model)
        model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        images = images.contiguous(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(
        model.parameters(),
        SGD["lr"],
        SGD["momentum"],
        weight_decay=SGD["weight_decay"],
        fused=arguments.fused,
    )

    def take_steps(count: int) -> None:
        for _ in range(count):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()

    take_steps(workload.warmup)
    print("ready", flush=True)
    for _ in sys.stdin:
        start = time.perf_counter()
        take_steps(workload.iterations)
        print(workload.iterations * workload.batch / (time.perf_counter() - start), flush=True)


if __name__ == "__main__":
    main()
