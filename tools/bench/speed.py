"""Training and inference beside other libraries, and beside an earlier dtengine."""

import statistics
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from bench.contenders import Contender, Cost, cost_of, dtengine, has_workload
from bench.machine import instruction_peaks
from bench.peers import PYTORCH_VARIANTS, RUNTIMES, exported, pytorch, runtime
from bench.rounds import fastest, median_ratio, ratios, say, take_turns
from bench.tables import Table, figure, ratio_cell
from bench.workloads import Setting

Side = dict[str, Contender]  # By label. Only the fastest counts.

# A CPU's round has about this much arithmetic, so that short steps are repeated more often.
OPERATIONS_IN_A_ROUND = 100e9
# Their training steps do other arithmetic than three times that of the pass which `dtengine info` counts.
UNCOUNTED = ("mask_rcnn", "detr", "dfine_n", "vit_small_lora")


@dataclass(frozen=True)
class Field:
    """Who takes part."""

    precisions: list[str]  # Each side tries them all.
    peers: list[str]  # Keys of PYTORCH_VARIANTS or of RUNTIMES.
    earlier: Path | None  # Another dtengine.

    def forms(self, setting: Setting) -> dict[str, Setting]:
        """The setting in each precision, by what its labels end with."""
        several = len(self.precisions) > 1
        return {f", {each}" if several else "": replace(setting, precision=each) for each in self.precisions}

    def our_side(self, setting: Setting, stack: ExitStack) -> Side:
        side = {}
        for ending, form in self.forms(setting).items():
            side[f"dtengine{ending}"] = stack.enter_context(dtengine(form))
            if setting.device == "cuda" and not setting.infers:
                graphs = dtengine(form, "train.cuda_graphs=true")
                side[f"dtengine with CUDA graphs{ending}"] = stack.enter_context(graphs)
        return side

    def earlier_side(self, setting: Setting, stack: ExitStack) -> Side:
        if not self.earlier or not has_workload(self.earlier, setting):
            return {}
        return {
            f"the earlier dtengine{ending}": stack.enter_context(dtengine(form, program=self.earlier))
            for ending, form in self.forms(setting).items()
        }

    def their_side(self, setting: Setting, stack: ExitStack) -> Side:
        side = {}
        runtimes = [name for name in self.peers if name in RUNTIMES]
        variants = [name for name in self.peers if name in PYTORCH_VARIANTS and setting.workload.peer]
        file = stack.enter_context(exported(setting)) if runtimes else Path()
        for ending, form in self.forms(setting).items():
            for name in variants:
                side[PYTORCH_VARIANTS[name] + ending] = stack.enter_context(pytorch(form, name))
            for name in runtimes:
                if form.precision == "fp32" or name == "openvino":
                    side[RUNTIMES[name] + ending] = stack.enter_context(runtime(form, name, file))
        return side


def require_same_size(setting: Setting, cost: Cost, theirs: Side) -> None:
    """transformers counts two of D-FINE's constants as parameters."""
    for contender in theirs.values():
        if contender.parameters and abs(contender.parameters - cost.parameters) > 2:
            sys.exit(f"{setting.name} has {cost.parameters:,} parameters, its peer {contender.parameters:,}")


def title_of(setting: Setting) -> str:
    task = "inference" if setting.infers else "training"
    return f"{setting.name} {task}, {setting.pixels} px, batch {setting.batch}: images/s"


def measures_of(contenders: Mapping[str, Contender]) -> dict[str, Callable[[], float]]:
    return {label: contender.measure for label, contender in contenders.items()}


@dataclass(frozen=True)
class Result:
    """Of one workload."""

    row: dict[str, str]
    ratio: float | None  # Our speed over the fastest peer's.
    peak: float | None  # Operations a second.


def with_enough_steps(setting: Setting, cost: Cost) -> Setting:
    least, most = (4, 100) if setting.infers else (2, 20)
    steps = round(OPERATIONS_IN_A_ROUND / (cost.operations * setting.batch))
    return replace(setting, cpu_steps=min(max(steps, least), most))


def compare_speed(setting: Setting, field: Field, rounds: int) -> Result:
    cost = cost_of(setting)
    setting = with_enough_steps(setting, cost)
    peaks: list[dict[str, float]] = []

    def measure_peaks() -> None:
        """A virtual machine's peak changes over time too."""
        if setting.device == "cpu":
            peaks.append(instruction_peaks(setting.threads))

    with ExitStack() as stack:
        ours, theirs = field.our_side(setting, stack), field.their_side(setting, stack)
        earlier = field.earlier_side(setting, stack)
        require_same_size(setting, cost, theirs)
        measures = measures_of(ours | theirs | earlier)
        speeds = take_turns(title_of(setting), measures, rounds, (ours, theirs, earlier), measure_peaks)

    own = fastest(speeds, ours)
    speed = statistics.median(speeds[own])
    precision = own.rpartition(", ")[2] if len(field.precisions) > 1 else field.precisions[0]
    peak = max((each[precision] for each in peaks if precision in each), default=None)
    row = {"Model": setting.workload.title, "Pixels, batch": f"{setting.pixels}, {setting.batch}"}
    row["Images/s"] = figure(speed) + own.removeprefix("dtengine")
    ratio = None
    if theirs:
        peer = fastest(speeds, theirs)
        ratio = median_ratio(speeds[own], speeds[peer])
        row["The fastest peer's"] = f"{figure(statistics.median(speeds[peer]))}, {peer}"
        row["Ratio"] = ratio_cell(ratios(speeds[own], speeds[peer]))
    if peak and (setting.infers or setting.name not in UNCOUNTED):
        row["Share of the peak"] = f"{speed * cost.operations / peak:.0%}"
    row["Peak MB"] = f"{ours[own].peak_mb:,.0f}"
    if theirs:
        row["The peer's MB"] = f"{theirs[peer].peak_mb:,.0f}"
    if earlier:
        former = fastest(speeds, earlier)
        row["Over the earlier"] = ratio_cell(ratios(speeds[own], speeds[former]))
        row["The earlier's MB"] = f"{earlier[former].peak_mb:,.0f}"
    say("  " + " | ".join(row.values()))
    return Result(row, ratio, peak)


def compare_workloads(settings: list[Setting], field: Field, rounds: int) -> Table:
    results = [compare_speed(setting, field, rounds) for setting in settings]
    table = Table([result.row for result in results])
    if len(found := [result.ratio for result in results if result.ratio]) > 1:
        mean = statistics.geometric_mean(found)
        table.notes.append(f"The geometric mean is **{mean:.2f}**, and the lowest ratio {min(found):.2f}.")
    if peaks := [result.peak for result in results if result.peak]:
        table.notes.append(f"The peak was about {statistics.median(peaks) / 1e9:.0f} GFLOP/s.")
    return table


def compare_scaling(rounds: int) -> Table:
    # DDP rebuilds its buckets in its second step, which the median of three leaves out.
    one, two = (Setting("resnet18", threads=1, ranks=ranks, given_batch=16, cpu_steps=3) for ranks in (1, 2))
    sides = {"dtengine": dtengine, "PyTorch with DDP, eager": lambda each: pytorch(each, "channels_last")}
    with ExitStack() as stack:
        contenders = {
            f"{label} x {setting.ranks}": stack.enter_context(start(setting))
            for label, start in sides.items()
            for setting in (one, two)
        }
        speeds = take_turns(title_of(one), measures_of(contenders), rounds)
    heading = f"{one.workload.title} at {one.pixels} px, with {one.batch} images and a core for each rank"
    return Table(
        [
            {
                heading: label,
                "One rank, images/s": figure(statistics.median(speeds[f"{label} x 1"])),
                "Two ranks": figure(statistics.median(speeds[f"{label} x 2"])),
                "Ratio": ratio_cell(ratios(speeds[f"{label} x 2"], speeds[f"{label} x 1"])),
            }
            for label in sides
        ]
    )
