# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Runs clang-tidy on what CMake and Kbuild compile.

Nearly all of clang-tidy's time on C++ goes into library headers, so the C++ files of a target are
checked as one unit, which reads those headers once.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

ROOT = Path(__file__).resolve().parents[2]
# With its usual budget for each function, the analyzer spends minutes inside the C++ library.
ANALYZER_BUDGET = ["-Xclang", "-analyzer-config", "-Xclang", "max-nodes=6000"]
MEANINGFUL_FLAGS = ("-D", "-U", "-I", "-std=", "-nostdinc", "-O", "-fshort-wchar", "-fms-")


@dataclass
class Unit:
    """Source files that are compiled with the same flags."""

    name: str
    sources: list[Path]
    flags: list[str]
    folder: Path


def preprocessor_flags(command: str) -> list[str]:
    """The flags that decide what the code means; clang refuses some of GCC's others."""
    flags = []
    words = iter(shlex.split(command))
    for word in words:
        if word in ("-isystem", "-include"):
            flags += [word, next(words)]
        elif word.startswith(MEANINGFUL_FLAGS):
            flags.append(word)
    return flags


def real_sources(file: Path) -> list[Path]:
    """What one of CMake's unity files includes; any other file stands for itself."""
    if file.parent.name != "Unity":
        return [file]
    return [Path(name) for name in re.findall(r'^#include "(.*)"', file.read_text(), re.M)]


def cmake_units(build: Path) -> list[Unit]:
    units: dict[tuple[str, ...], Unit] = {}
    seen: set[Path] = set()
    for entry in json.loads((build / "compile_commands.json").read_text()):
        flags = preprocessor_flags(entry["command"])
        target = re.findall(r"CMakeFiles/([^/]+)\.dir/", entry["command"])[0]
        for source in real_sources(Path(entry["file"])):
            if source not in seen:
                seen.add(source)
                name = target if source.suffix == ".cpp" else str(source)
                unit = Unit(name, [], flags, Path(entry["directory"]))
                units.setdefault((name, *flags), unit).sources.append(source)
    return list(units.values())


def kbuild_units(module: Path) -> Iterator[Unit]:
    """The files of kernel/, from the commands that Kbuild recorded. CMake covers the engine."""
    for link in module.parent.rglob("*.c"):
        record = link.with_name(f".{link.stem}.o.cmd")
        if link.is_symlink() and record.exists():
            command = record.read_text().partition(":=")[2].partition("\n")[0]
            flags = [as_system_include(flag, module) for flag in preprocessor_flags(command)]
            yield Unit(link.name, [link.resolve()], flags, module.parents[1] / "headers")


def as_system_include(flag: str, module: Path) -> str:
    """Findings inside the kernel's own headers and macros are not ours to fix."""
    if flag.startswith("-I") and str(module.parents[1]) not in flag:
        return "-isystem" + flag[2:]
    if flag.endswith(".h"):
        # A forced include is a system header only if it is found through the search path.
        return flag.rpartition("/include/")[2]
    return flag


def main_file(unit: Unit, scratch: Path) -> Path:
    if len(unit.sources) == 1:
        return unit.sources[0]
    folder = scratch / "tests" if unit.sources[0].is_relative_to(ROOT / "tests") else scratch
    # The analyzer follows paths in included sources only below a file with this name.
    file = folder / f"UnifiedSource-{unit.name}-{unit.sources[0].stem}.cpp"
    file.write_text("".join(f'#include "{source}"  // NOLINT\n' for source in unit.sources))
    return file


def make_scratch(build: Path) -> Path:
    """A place for unified files, in which clang-tidy finds the settings of their sources."""
    scratch = build / "tidy"
    for folder in (".", "tests"):
        (scratch / folder).mkdir(exist_ok=True)
        shutil.copy(ROOT / folder / ".clang-tidy", scratch / folder)
    return scratch


def check(unit: Unit, scratch: Path) -> bool:
    command = ["clang-tidy", "--quiet", str(main_file(unit, scratch)), "--", "-w", *unit.flags,
               *ANALYZER_BUDGET]
    result = subprocess.run(command, cwd=unit.folder, stdout=subprocess.PIPE,
                            stderr=subprocess.STDOUT, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout, end="", flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="a configured build folder")
    parser.add_argument("--module", type=Path, help="what scripts/module printed")
    parser.add_argument("paths", type=Path, nargs="+", help="check only sources below these")
    options = parser.parse_args()

    units = [*cmake_units(options.build), *(kbuild_units(options.module) if options.module else [])]
    for unit in units:
        unit.sources = [source for source in unit.sources
                        if any(source.is_relative_to(path) for path in options.paths)]
    # Largest first, so that no processor is left with a long unit at the end.
    units = sorted((unit for unit in units if unit.sources), key=lambda unit: -len(unit.sources))

    scratch = make_scratch(options.build)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda unit: check(unit, scratch), units))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
