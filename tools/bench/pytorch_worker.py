"""Times a workload in PyTorch."""

from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import torch

from bench.peer_tasks import Task, build_task
from bench.serving import Step, median_speed, resident_peak_mb, serve
from bench.workloads import Setting


def optimizer_of(task: Task, options: dict[str, Any]) -> torch.optim.Optimizer:
    shared = {"lr": options["lr"], "weight_decay": options["weight_decay"], "fused": True}
    if options["name"] == "adamw":
        return torch.optim.AdamW(task.model.parameters(), **shared)
    return torch.optim.SGD(task.model.parameters(), momentum=options["momentum"], **shared)


def training_step(task: Task, setting: Setting) -> Step:
    options = setting.workload.optimizer
    optimizer = optimizer_of(task, options)
    parameters = list(task.model.parameters())
    model = task.model
    if setting.ranks > 1:
        torch.distributed.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)

    def step() -> None:
        optimizer.zero_grad()
        torch.compiler.cudagraph_mark_step_begin()
        with torch.autocast(setting.device, torch.bfloat16, enabled=setting.precision == "bf16"):
            loss = task.loss(model, task.images)
        loss.backward()
        if "clip_norm" in options:
            torch.nn.utils.clip_grad_norm_(parameters, options["clip_norm"])
        optimizer.step()

    return step


def inference_step(task: Task, setting: Setting) -> Step:
    def step() -> object:
        with (
            torch.no_grad(),
            torch.autocast(setting.device, torch.bfloat16, enabled=setting.precision == "bf16"),
        ):
            return task.model(task.images)

    return step


def compile_task(task: Task, setting: Setting, variant: str) -> None:
    for part in task.compilable:
        # Freezing lets it lay the weights out once.
        part.compile(options={"freezing": setting.infers, "triton.cudagraphs": variant == "graphs"})


def speed_of(step: Step, setting: Setting, steps: int) -> float:
    """As in `dtengine bench`, a GPU that trains is at most one step behind."""
    if setting.device != "cuda":
        return median_speed(step, setting, steps)
    events: list[torch.cuda.Event] = []

    def step_and_wait() -> None:
        step()
        events.append(torch.cuda.current_stream().record_event())
        events[-1 if setting.infers or len(events) == 1 else -2].synchronize()

    speed = median_speed(step_and_wait, setting, steps)
    events[-1].synchronize()  # Or it would slow the next contender.
    return speed


def work(connection: Connection, setting: Setting, variant: str) -> None:
    torch.manual_seed(0)
    torch.set_num_threads(setting.threads)
    torch.backends.cudnn.benchmark = True
    task = build_task(setting, channels_last=variant != "nchw")
    compiles = variant in ("compiled", "graphs")
    if compiles:
        compile_task(task, setting, variant)
    step = inference_step(task, setting) if setting.infers else training_step(task, setting)
    warmup, timed = setting.steps
    speed_of(step, setting, warmup + compiles)
    parameters = sum(parameter.numel() for parameter in task.model.parameters())
    serve(
        connection,
        {} if setting.infers else {"parameters": parameters},  # Folding changes the count.
        partial(speed_of, step, setting, timed),
        resident_peak_mb if setting.device == "cpu" else lambda: torch.cuda.max_memory_allocated() / 2**20,
    )
