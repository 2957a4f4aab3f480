"""Gathers the dependencies other than LibTorch from the environment of tools/dev."""

import json
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path

from gpu_check import PACK, ROOT

# Their libraries need a newer C++ runtime than a host's GCC may have, so that comes along too.
PACKAGES = {
    "cli11", "fmt", "gmock", "gtest", "libcrc32c", "libgcc", "libhwy", "libjpeg-turbo", "libpng", "libstdcxx",
    "lerc", "libdeflate", "liblzma", "libtiff", "libutf8proc", "libwebp-base", "pugixml", "simdjson", "zstd",
    "libzlib", "ninja", "nlohmann_json", "spdlog", "yaml-cpp", "zlib", "giflib", "openjpeg", "libiconv",
}  # fmt: skip
WANTED = ("include/", "lib/", "share/cmake/", "bin/ninja")
UNWANTED = ("lib/libatomic", "lib/libitm", "lib/libquadmath", "lib/libgomp", "lib/pkgconfig/")
LARGEST_BYTES = 50_000_000


def in_environment(*command: str) -> str:
    return subprocess.run(
        [ROOT / "tools" / "dev", "shell", *command], stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def package_files(prefix: Path) -> Iterator[Path]:
    for record in map(json.loads, map(Path.read_text, (prefix / "conda-meta").glob("*.json"))):
        if record["name"] in PACKAGES:
            names = (
                name for name in record["files"] if name.startswith(WANTED) and not name.startswith(UNWANTED)
            )
            yield from (prefix / name for name in names if not name.endswith(".a"))


def boost_headers(prefix: Path) -> Iterator[Path]:
    """Those that Boost.DLL includes, and the folders from which other compilers pick other files."""
    boost = prefix / "include" / "boost"
    rule = in_environment(
        "clang++", "-std=c++20", "-DBOOST_DLL_USE_STD_FS", "-M", "-xc++", str(boost / "dll.hpp")
    )
    words = rule.replace("\\ ", "\0").split()
    included = (Path(word.replace("\0", " ")).resolve() for word in words)
    yield from (
        boost / path.relative_to(boost.resolve()) for path in included if path.is_relative_to(boost.resolve())
    )
    for folder in ("config", "predef"):
        yield from (path for path in (boost / folder).rglob("*") if path.is_file())


def write_pack() -> None:
    prefix = Path(in_environment("printenv", "CONDA_PREFIX").strip())
    PACK.parent.mkdir(exist_ok=True)
    with tarfile.open(PACK, "w:gz", compresslevel=6) as archive:
        for path in sorted({*package_files(prefix), *boost_headers(prefix)}):
            archive.add(path, str(path.relative_to(prefix)))
    size = PACK.stat().st_size
    print(f"{PACK.relative_to(ROOT)}: {size / 1e6:.1f} MB")
    if size > LARGEST_BYTES:
        sys.exit(f"that is over the {LARGEST_BYTES / 1e6:.0f} MB that a pack may have")
