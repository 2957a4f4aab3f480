"""Several ranks beside one PyTorch process on the whole batch, and beside DistributedDataParallel."""

import os
from collections.abc import Iterator
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, distributed, nn

from parity import Finding, relative_error, resnet, save, worst_error
from parity.runs import CLASSES, logged, run_config, write_image_folder
from peer import PROGRAMS, output_of, write_config

BATCH = 16
STEPS = 8
RATE = 0.01


def run(folder: Path, *overrides: str) -> dict[str, Tensor]:
    """Returns the final weights, and the logged losses as `losses`."""
    output_of(PROGRAMS / "dtengine", "run", folder / "config.json", "--restart", "data.val=null", *overrides)
    return load_file(folder / "run" / "final.safetensors") | {"losses": logged(folder, "train", "loss")}


def train_ddp(rank: int, folder: Path, images: Tensor, labels: Tensor) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    distributed.init_process_group("gloo", init_method=(folder / "store").as_uri(), rank=rank, world_size=2)
    torch.set_num_threads(1)
    model = resnet(20, CLASSES).double()
    model.load_state_dict(load_file(folder / "weights.safetensors"))
    wrapped = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), RATE, momentum=0.9)
    losses = torch.zeros(STEPS, dtype=torch.float64)
    for step, (batch, classes) in enumerate(zip(images.split(BATCH), labels.split(BATCH), strict=True)):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(wrapped(batch.chunk(2)[rank]), classes.chunk(2)[rank])
        loss.backward()
        optimizer.step()
        losses[step] = loss.detach() / 2
    distributed.all_reduce(losses)
    if rank == 0:
        save(model.state_dict() | {"losses": losses}, folder / "ddp.safetensors")
    distributed.barrier()
    os._exit(0)  # Tearing the group down can deadlock: it joins a thread that is waiting for the GIL.


def check_tuned_ranks(folder: Path, model: nn.Module) -> Iterator[Finding]:
    """`model` has the first batch's gradients and statistics. Each limit must catch ranks without SyncBN."""
    # At RATE, these sorted labels drive the loss up, and rounding grows to a tenth of what SyncBN changes.
    stable = "optimizer.lr=0.001"
    alone = run(folder, stable)["losses"]
    statistics = {name: buffer for name, buffer in model.named_buffers() if "running" in name}
    gradient = torch.cat([each.grad.flatten() for each in model.parameters() if each.grad is not None])
    limits = {
        f"worst of {STEPS} losses against one rank's": 2e-4,
        "running statistics": 1e-5,
        "gradient": 1e-2,
    }

    def errors(*overrides: str) -> list[float]:
        after = run(folder, *overrides, "train.length=1 step", "optimizer.lr=1")
        moved = [(each.detach() - after[name]).flatten() for name, each in model.named_parameters()]
        return [
            float((run(folder, *overrides, stable)["losses"] / alone - 1).abs().max()),
            worst_error({name: after[name] for name in statistics}, statistics, ""),
            relative_error(torch.cat(moved), gradient),
        ]

    for count in (2, 3):
        for (what, limit), error in zip(
            limits.items(), errors(f"distributed.processes={count}"), strict=True
        ):
            yield Finding(f"SyncBN, {count} ranks, tuned float32: {what}", error, limit)
    without = errors("distributed.processes=2", "train.sync_bn=false")
    nearest = max(limit / error for limit, error in zip(limits.values(), without, strict=True))
    yield Finding("those limits, over the errors of 2 ranks without SyncBN", nearest, 0.2)


def check_ranks(folder: Path) -> Iterator[Finding]:
    images, labels = write_image_folder(folder / "images", count=BATCH * STEPS, pixels=32)
    model = resnet(20, CLASSES)
    write_config(
        folder,
        run_config(folder, model, 20, BATCH) | {"optimizer": {"name": "sgd", "lr": RATE, "momentum": 0.9}},
    )
    exact = ("precision=fp64", "kernels=aten")

    nn.functional.cross_entropy(model.double()(images[:BATCH]), labels[:BATCH]).backward()
    gradients = {
        name: parameter.grad for name, parameter in model.named_parameters() if parameter.grad is not None
    }
    exact_alone = run(folder, *exact)["losses"]
    for count in (2, 3):
        ranks = (f"distributed.processes={count}",)
        worst = float((run(folder, *ranks, *exact)["losses"] / exact_alone - 1).abs().max())
        yield Finding(f"SyncBN, {count} ranks against 1: worst of {STEPS} losses, float64", worst, 1e-8)

        # One step at a rate of 1 moves each weight by its gradient.
        after = run(folder, *ranks, *exact, "train.length=1 step", "optimizer.lr=1")
        moved = {name: parameter.detach() - after[name] for name, parameter in model.named_parameters()}
        yield Finding(
            f"SyncBN, {count} ranks against the whole batch: worst gradient",
            worst_error(moved, gradients, ""),
            1e-8,
        )
        variance = model.get_buffer("layer3.2.bn2.running_var")
        yield Finding(
            f"SyncBN, {count} ranks: a running variance",
            relative_error(after["layer3.2.bn2.running_var"], variance),
            1e-8,
        )

    yield from check_tuned_ranks(folder, model)

    torch.multiprocessing.spawn(train_ddp, (folder, images, labels), nprocs=2)  # type: ignore[attr-defined]
    error = worst_error(
        run(folder, "distributed.processes=2", "train.sync_bn=false", *exact),
        load_file(folder / "ddp.safetensors"),
        "",
    )
    yield Finding(f"2 ranks against DDP: worst loss, weight or buffer after {STEPS} steps", error, 1e-8)
