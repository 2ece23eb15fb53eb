#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Who can reach the memory of a process that has the embedded device, under Yama. For a guest.
# The commands that it runs are in single quotes on purpose.
# shellcheck disable=SC2016
set -euo pipefail
PATH=$NDV_BUILD_DIR/bin:$NDV_BUILD_DIR/tests:$PATH

# expect PATTERN WHAT COMMAND...: the command succeeds, and its output matches.
expect() {
    local output
    if ! output=$("${@:3}") || [[ ! $output =~ $1 ]]; then
        echo "FAILED  $2: expected '$1', in: $output"
        exit 1
    fi
    echo "ok      $2"
}

# Runs a pipeline. Its two ends are siblings.
line() {
    eval "$1"
}

# sibling open|closed WHAT STEP...
sibling() {
    expect "^$1\$" "$2" line "tracee ${*:3} | tracee reach"
}

case_inside_a_run() {
    sibling closed "a process that has not opened the device"
    sibling open "one that has" open
    sibling open "a forked child that opens it" open fork open
    sibling closed "a forked child that does not" open fork

    sibling closed "the program's choice, made before" choose=0 open
    sibling closed "the program's choice, made after" open choose=0 open
    sibling closed "the program's choice, made before exec" choose=0 exec open
    sibling open "the program's choice reaches the kernel" choose=-1
    sibling open "a choice that the kernel refused is none" choose=99999999 open
    sibling open "a parent's choice is not its child's" choose=0 fork open
    expect ^closed "a choice that cannot be noted" \
        line '(ulimit -x 100 && exec tracee choose=0 open) | tracee reach'

    expect ^closed NDV_NO_PLACEMENT line 'NDV_NO_PLACEMENT=1 tracee open | tracee reach'
    expect ^open "a nested run" line 'ndv run -- tracee open | tracee reach'
    expect ^closed "a nested run on another fabric" \
        line 'ndv run --fabric /dev/shm/another-fabric -- tracee open | tracee reach'
    expect ^closed "an ancestor that only has the root's id" \
        line 'NDV_RUN_ROOT=$$:1:$NDV_FABRIC tracee open | tracee reach'
    expect ^closed "a root that is no ancestor" reach_from_recorded_root
    expect '^$' "a write to a stopped sibling" tracee stopped
}

# The reader is itself the recorded root, and lives, but the other does not descend from it.
reach_from_recorded_root() {
    mkfifo /dev/shm/root /dev/shm/id
    ndv run --fabric /dev/shm/another-fabric -- \
        sh -c 'echo "$NDV_RUN_ROOT" >/dev/shm/root; exec tracee reach </dev/shm/id' &
    NDV_RUN_ROOT=$(</dev/shm/root) tracee open >/dev/shm/id
    wait $!
}

case_scope_1() {
    ndv run -- "$0" inside_a_run
    expect ^closed "a process outside the run" line 'ndv run -- tracee fork open | tracee reach'
    expect ^closed "a process of another run" \
        line 'ndv run -- tracee fork open | ndv run -- tracee reach'
    expect ^open "the program's choice of everybody" \
        line 'ndv run -- tracee choose=-1 open | tracee reach'
    expect 'ok +direct access is allowed.*only.*one ndv run' "ndv doctor" ndv doctor
}

case_scope_2() {
    expect 'note +direct access is forbidden: kernel.yama.ptrace_scope is 2' \
        "ndv doctor names Yama" ndv doctor
}

if (($# > 0)); then
    "case_$1"
else
    /run/guest/under-yama 1 "$0" scope_1
    /run/guest/under-yama 2 "$0" scope_2
fi
