"""What the comparisons with PyTorch share."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from typing import Any

PROGRAMS = Path(os.environ.get("DTENGINE_BUILD", Path(__file__).resolve().parents[2] / "build")) / "bin"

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


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
