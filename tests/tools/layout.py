# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The check of includes, on small trees that keep the order of the folders or break it."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

CHECK = Path(__file__).resolve().parents[2] / "scripts/lib/layout.py"
HEADERS = ("abi/a.h", "embedded/shm/a.hpp", "embedded/process/a.hpp", "embedded/sysfs/a.hpp")


def check(source, line):
    with tempfile.TemporaryDirectory() as root:
        for name, text in {**dict.fromkeys(HEADERS, ""), source: f"\n{line}\n"}.items():
            Path(root, name).parent.mkdir(parents=True, exist_ok=True)
            Path(root, name).write_text(text)
        result = subprocess.run([sys.executable, CHECK, root], stdout=subprocess.PIPE, text=True)
    return result.returncode, result.stdout.strip()


class Layout(unittest.TestCase):
    def test_includes_in_order_pass(self):
        for source, line in (("engine/roce/b.c", '#include "abi/a.h"'),
                             ("embedded/process/b.cpp", '#include "embedded/shm/a.hpp"'),
                             ("embedded/shm/b.cpp", '#include "a.hpp"'),
                             ("tools/b.cpp", "#include <vector>")):
            self.assertEqual(check(source, line), (0, ""))

    def test_an_include_against_the_order_fails_however_it_is_spelled(self):
        for line in ('#include "embedded/shm/a.hpp"', "#include <embedded/shm/a.hpp>",
                     '#  include "../shm/a.hpp"', '#include "abi/../embedded/shm/a.hpp"'):
            self.assertEqual(check("embedded/udp/b.cpp", line), (
                1, "embedded/udp/b.cpp:2: embedded/udp/ may not include embedded/shm/a.hpp"))

    def test_other_faults_fail(self):
        for source, line in (("embedded/uverbs/b.hpp", '#include "embedded/process/a.hpp"'),
                             ("tools/b.cpp", '#include "embedded/sysfs/a.hpp"'),
                             ("tools/b.cpp", '#include "found_by_an_include_path.hpp"'),
                             ("engine/b.c", "#include <stdio.h>"),
                             ("embedded/new/b.cpp", "")):
            status, output = check(source, line)
            self.assertEqual((status, output.split(":")[0]), (1, source))


if __name__ == "__main__":
    unittest.main()
