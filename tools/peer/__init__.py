"""What the comparisons with PyTorch share."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

PROGRAMS = Path(__file__).resolve().parent.parent.parent / "build" / "bin"

Config = dict[str, Any]


def write_config(folder: Path, config: Config) -> Path:
    path = folder / "config.json"  # JSON is YAML too.
    path.write_text(json.dumps(config, default=str))
    return path


def output_of(*command: str | Path) -> str:
    """Ends the comparison if the command fails: a failure is never a result."""
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed with status {done.returncode}:\n{done.stderr}")
    return done.stdout
