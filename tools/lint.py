"""Runs the formatters and linters. Use it through `tools/dev lint`, which builds what clang-tidy needs."""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
INCLUDE_ROOTS = [ROOT, ROOT / "sdk" / "include", ROOT / "sdk" / "src"]
# clang-tidy cannot read these without CUDA's headers. `tools/dev cuda` compiles them with warnings as errors.
NEEDS_CUDA = {ROOT / "engine" / "cuda" / "present.cpp"}
TIDY_CACHE = Path(os.environ.get("DTENGINE_CACHE", ROOT / ".cache")) / "clang-tidy"


def project_files(*patterns: str) -> list[Path]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", *patterns]
    names = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout.split("\0")
    return [ROOT / name for name in names if (ROOT / name).is_file()]


def passes(*command: str | Path) -> bool:
    return subprocess.run(command, cwd=ROOT, check=False).returncode == 0


@cache
def includes(file: Path) -> list[Path]:
    names = re.findall(r'^#include "(.+)"', file.read_text(), re.MULTILINE)
    return [root / name for name in names for root in INCLUDE_ROOTS if (root / name).is_file()]


def with_includes(file: Path, found: set[Path]) -> set[Path]:
    if file not in found:
        found.add(file)
        for header in includes(file):
            with_includes(header, found)
    return found


def tidy(file: Path, commands: str) -> bool:
    """A pass is remembered by the content of all that could change it. The commands name the environment."""
    inputs = sorted(with_includes(file, set())) + project_files("*.clang-tidy")
    digest = hashlib.sha256(commands.replace(str(ROOT), "").encode())
    for path in inputs:
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    passed = TIDY_CACHE / digest.hexdigest()
    if passed.exists():
        return True
    done = subprocess.run(
        ["clang-tidy", "--quiet", "-p", ROOT / "build", file], capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        print(done.stdout or done.stderr, flush=True)
        return False
    passed.touch()
    return True


def tidy_all() -> bool:
    commands = dict.fromkeys(project_files("*.cpp"), "")
    for entry in json.loads((ROOT / "build" / "compile_commands.json").read_text()):
        if Path(entry["file"]) in commands:
            commands[Path(entry["file"])] += entry["command"]
    TIDY_CACHE.mkdir(parents=True, exist_ok=True)
    built = {file: command for file, command in commands.items() if command}
    unchecked = commands.keys() - built.keys() - NEEDS_CUDA
    for file in unchecked:
        print(f"{file.relative_to(ROOT)} is in no target, so it cannot be checked")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(tidy, built, built.values()))
    return all(results) and not unchecked


def layers_hold() -> bool:
    """Each folder of engine/ includes only those that its CMake target uses."""
    targets = re.findall(
        r"^engine_library\((\w+)(.*?)\)", (ROOT / "engine" / "CMakeLists.txt").read_text(), re.M | re.S
    )
    allowed: dict[str, set[str]] = {}
    for name, arguments in targets:
        # Only folders declared earlier count, which rules out cycles.
        allowed[name] = {name} | (
            set(arguments.partition("USES")[2].partition("PRIVATE")[0].split()) & allowed.keys()
        )
    holds = True
    for file in project_files("engine/*.h", "engine/*.cpp"):
        for header in includes(file):
            top, folder, *_ = header.relative_to(ROOT).parts
            if top != "sdk" and (top != "engine" or folder not in allowed[file.relative_to(ROOT).parts[1]]):
                print(f"{file.relative_to(ROOT)} may not include {header.relative_to(ROOT)}")
                holds = False
    return holds


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev lint", description=__doc__)
    parser.add_argument("--fix", action="store_true", help="format the files first")
    cpp = project_files("*.cpp", "*.cu", "*.h")
    scripts = [
        file for file in project_files("tools/*", ".ci/*", "configs/*") if file.read_bytes().startswith(b"#!")
    ]
    if parser.parse_args().fix:
        passes("clang-format", "-i", *cpp)
        passes("ruff", "check", "--quiet", "--fix-only")
        passes("ruff", "format", "--quiet")

    checks = {
        "clang-format": lambda: passes("clang-format", "--dry-run", "--Werror", *cpp),
        "ruff": lambda: passes("ruff", "check", "--quiet") & passes("ruff", "format", "--quiet", "--check"),
        "shellcheck": lambda: passes("shellcheck", *scripts),
        "layers": layers_hold,
        "clang-tidy": tidy_all,
    }
    failures = 0
    for name, check in checks.items():
        holds = check()
        failures += not holds
        print(f"{name}: {'ok' if holds else 'FAILED'}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
