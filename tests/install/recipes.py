#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Runs the shell steps of action.yml and of the Dockerfile in docs/ci.md, in clean Debian 12 roots.

usage: recipes.py lint ACTIONLINT | action [ARCHIVE] | dockerfile
"""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

SOURCES = Path(__file__).resolve().parents[2]
COPY = "third_party/ndverbs"
CLEAN_ENVIRONMENT = ["env", "-i", "HOME=/root", "PATH=/usr/sbin:/usr/bin:/sbin:/bin"]


def output_of(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def example(language):
    pattern = f"^```{language}\n(.*?)^```"
    return re.search(pattern, (SOURCES / "docs/ci.md").read_text(), re.M | re.S)[1]


def action_steps():
    return yaml.safe_load((SOURCES / "action.yml").read_text())["runs"]["steps"]


def copy_sources(folder):
    for name in output_of("git", "-C", SOURCES, "ls-files", "-z").split("\0")[:-1]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(SOURCES / name, folder / name)


def inside(*command):
    """A hook that runs `command` in the root, which mmdebstrap passes as $1."""
    return f'chroot "$1" {shlex.join([*CLEAN_ENVIRONMENT, *command])}'


def copy_in(source, target):
    return (f'mkdir -p "$1"{shlex.quote(str(Path(target).parent))} && '
            f'cp -r {shlex.quote(str(source))} "$1"{shlex.quote(target)}')


def in_clean_root(hooks, *options):
    subprocess.run([SOURCES / "scripts/lib/clean-root", "bookworm", "-", "--format=null", *options,
                    *(f"--customize-hook={hook}" for hook in hooks)], check=True)


def lint(work, actionlint):
    """actionlint reads an action only through a workflow that uses it, and not its scripts."""
    copy_sources(work / COPY)
    (work / ".github/workflows").mkdir(parents=True)
    (work / ".github/workflows/test.yml").write_text(example("yaml"))
    output_of("git", "init", "--quiet", work)
    subprocess.run([actionlint], cwd=work, check=True)
    for step in action_steps():
        subprocess.run(["shellcheck", "--shell=bash", "-"], input=step["run"], text=True,
                       check=True)


def action(work, archive=None):
    copy_sources(work / "action")
    given = "/runner/an archive; $(false).tar.gz" if archive else ""
    hooks = [copy_in(work / "action", "/runner/action")]
    if archive:
        hooks.append(copy_in(archive, given))
    runner = ["RUNNER_TEMP=/tmp", "GITHUB_ACTION_PATH=/runner/action", "GITHUB_PATH=/runner/path"]
    for step in action_steps():
        variables = [f"{name}={value.replace('${{ inputs.archive }}', given)}"
                     for name, value in step["env"].items()]
        hooks.append(inside(*runner, *variables, "bash", "-eo", "pipefail", "-c", step["run"]))
    hooks.append(inside("bash", "-ec", """
        PATH=$(</runner/path):$PATH
        source /runner/action/tests/install/common.sh
        ndv doctor
        ping_pong ndv0 ndv run --"""))
    in_clean_root(hooks, "--include=ibverbs-utils")


def dockerfile(work):
    """Each stage has a root. What a later stage takes from it passes through `work`."""
    copy_sources(work / COPY)
    text = re.sub(r"^#.*\n", "", example("dockerfile"), flags=re.M).replace("\\\n", "")
    stages = re.split(r"^FROM debian:12\b.*\n", text, flags=re.M)[1:]
    passed_on = re.search(r"^COPY --from=\w+ (\S+)", text, re.M)[1]
    for stage in stages:
        hooks, user, command = [], "root", []
        for verb, rest in re.findall(r"^(\w+) (.*)", stage, re.M):
            if verb == "COPY":
                *origin, source, target = rest.split()
                hooks.append(copy_in(work / (Path(source).name if origin else source), target))
            elif verb == "RUN":
                hooks.append(inside("sh", "-c", rest))
            elif verb == "USER":
                user = rest
            elif verb in ("ENTRYPOINT", "CMD"):
                command += json.loads(rest)
            else:
                sys.exit(f"{verb} is not an instruction that this test knows")
        if stage is stages[-1]:
            hooks.append(inside("runuser", "-u", user, "--", *command) + " | grep 'hca_id:.*ndv0'")
        else:
            hooks.append(f"copy-out {passed_on} {shlex.quote(str(work))}")
        in_clean_root(hooks)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        # Without root, the hooks run as another user.
        Path(name).chmod(0o755)
        recipe = {"lint": lint, "action": action, "dockerfile": dockerfile}[sys.argv[1]]
        recipe(Path(name), *sys.argv[2:])
