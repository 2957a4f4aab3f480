"""Compares dtengine's results with PyTorch's. Exits 1 if any is over its limit."""

import argparse
import sys
import tempfile
from pathlib import Path

import torch

from parity import images, ranks, runs, steps, torchrun

CHECKS = {
    "models": steps.check_models,
    "optimizers": steps.check_optimizers,
    "schedules": steps.check_schedules,
    "run": runs.check_run,
    "images": images.check_images,
    "ranks": ranks.check_ranks,
    "torchrun": torchrun.check_torchrun,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev parity", description=__doc__)
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"of {', '.join(CHECKS)}; by default, all")
    names = parser.parse_args().checks or CHECKS
    if unknown := set(names) - set(CHECKS):
        parser.error(f"no check is named {', '.join(unknown)}; choose from {', '.join(CHECKS)}")

    passed = failed = 0
    for name in names:
        torch.manual_seed(0)
        with tempfile.TemporaryDirectory() as folder:
            for finding in CHECKS[name](Path(folder)):
                holds = finding.error <= finding.limit
                passed += holds
                failed += not holds
                verdict = "ok" if holds else "FAILED"
                print(
                    f"{finding.what:70}{finding.error:9.1e}  limit {finding.limit:.0e}  {verdict}", flush=True
                )
    print(f"{passed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
