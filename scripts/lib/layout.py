# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Fails on an include that goes against the order of the folders."""

import argparse
import os
import re
import sys
from pathlib import Path
from typing import Iterator, Optional

ENGINE = ("abi/", "engine/")
HOST = (*ENGINE, "fabric/", "embedded/host/")
INTERFACES = (*HOST, "embedded/preload/", "embedded/shm/", "embedded/udp/")

# What a folder may include besides its own files. A folder that is missing here may not have C or
# C++ at all, so a new one has to be given its place.
ORDER: dict[str, tuple[str, ...]] = {
    "abi/": (),
    "engine/": ("abi/",),
    "kernel/": ENGINE,
    "providers/ndverbs/": ("abi/",),
    "fabric/": ("abi/",),
    "embedded/preload/": (),
    "embedded/host/": HOST,
    "embedded/shm/": HOST,
    "embedded/udp/": HOST,
    "embedded/uverbs/": INTERFACES,
    "embedded/cm/": (*INTERFACES, "embedded/uverbs/"),
    "embedded/sysfs/": INTERFACES,
    "embedded/strict/": HOST,
    "embedded/process/": (*HOST, "embedded/"),
    # A program lists the devices before it opens one, so `ndv run` has to write their files.
    "tools/": ("abi/", "fabric/", "embedded/sysfs/device_tree.hpp"),
    "providers/acm/": ("abi/", "fabric/"),
    "include/ndverbs/": (),
    "nd/": ("include/ndverbs/",),
    "examples/": ("include/ndverbs/",),
    "bench/": ("include/ndverbs/",),
    "tests/": ("",),
}
# The kernel compiles these too, so they can have no header of libc's.
SYSTEM_HEADERS = {"abi/": ("asm/byteorder.h", "linux/", "rdma/"), "engine/": ()}

SUFFIXES = (".c", ".h", ".cpp", ".hpp")
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)[">]')


def sources(root: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(root):
        if "CMakeCache.txt" in names:
            subfolders.clear()
            continue
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        yield from (Path(folder, name) for name in sorted(names) if name.endswith(SUFFIXES))


def find_header(root: Path, source: Path, name: str) -> Optional[str]:
    """The header's path from the root, or None if it is not a file of the tree."""
    for folder in (source.parent, root, root / "include"):
        header = (folder / name).resolve()
        if header.is_file() and header.is_relative_to(root):
            return header.relative_to(root).as_posix()
    return None


def is_allowed(folder: str, header: Optional[str], name: str, quoted: bool) -> bool:
    if header is not None:
        return header.startswith((folder, *ORDER[folder]))
    if quoted:
        # Each host supplies this one to the engine, through its include path.
        return name == "ndv_host.h" and folder in ("engine/", "kernel/", "embedded/host/")
    return name.startswith(SYSTEM_HEADERS.get(folder, ("",)))


def findings(root: Path, source: Path) -> Iterator[str]:
    path = source.relative_to(root).as_posix()
    folder = next((folder for folder in ORDER if path.startswith(folder)), None)
    if folder is None:
        yield f"{path}: its folder has no place in the order of scripts/lib/layout.py"
        return
    for number, line in enumerate(source.read_text(encoding="utf-8").splitlines(), start=1):
        if match := INCLUDE.match(line):
            delimiter, name = match.groups()
            header = find_header(root, source, name)
            if not is_allowed(folder, header, name, quoted=delimiter == '"'):
                yield f"{path}:{number}: {folder} may not include {header or name}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the top of the source tree")
    root = parser.parse_args().root.resolve()
    found = [finding for source in sources(root) for finding in findings(root, source)]
    for finding in found:
        print(finding)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
