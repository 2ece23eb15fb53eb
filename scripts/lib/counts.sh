# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Adds up the commands that end in "N passed, N failed".
# shellcheck shell=bash

passed=0
failed=0

# count COMMAND...: a command that fails without saying what failed is one failure.
count() {
    local status=0 good bad log
    log=$(mktemp -t ndverbs-count.XXXXXX)
    "$@" | tee "$log" || status=$?
    read -r good bad < <(sed -nE 's/^([0-9]+) passed, ([0-9]+) failed(, [0-9]+ skipped)?$/\1 \2/p' "$log") || true
    rm -- "$log"
    ((passed += ${good:-0}, failed += ${bad:-0} ? ${bad:-0} : status != 0)) || true
}

summarize_counts() {
    echo "$passed passed, $failed failed"
    ((passed > 0 && failed == 0))
}
