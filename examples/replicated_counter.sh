#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# usage: replicated_counter.sh NDV REPLICATED_COUNTER
#
# Runs three replicas as the nodes n0, n1 and n2 of a fabric of their own. It cuts the leader off,
# heals the network, crashes a follower, and checks that the count has stayed right. Needs no root.
set -euo pipefail
ndv=${1:?give the paths of ndv and of replicated_counter}
replica=${2:?give the path of replicated_counter too}
work=$(mktemp -d)
export NDV_FABRIC=$work/fabric
trap 'jobs -pr | xargs -r kill; rm -rf -- "$work"' EXIT

fail() {
    echo "expected $1" >&2
    tail -n 5 "$work"/n? >&2
    exit 1
}

# await WHAT COMMAND...
await() {
    local deadline=$((SECONDS + 60))
    until "${@:2}"; do
        ((SECONDS < deadline)) || fail "$1"
        sleep 0.05
    done
}

# highest WORD NODE...: the highest number that they have printed after the word.
highest() {
    (cd "$work" && awk -v word="$1" '$1 == word && $2 > most { most = $2 } END { print most + 0 }' \
        "${@:2}")
}

# passes NUMBER WORD NODE...
passes() {
    (($(highest "${@:2}") > $1))
}

leader() {
    (cd "$work" && awk '$1 == "leader" && $4 > term { term = $4; node = FILENAME } END { print node }' n?)
}

others() {
    printf '%s\n' n0 n1 n2 | grep -vx "$1"
}

"$ndv" fault link n0,n1,n2 n0,n1,n2 --latency 2ms --jitter 1ms --loss 0.1%
for index in 0 1 2; do
    : >"$work/n$index"
    "$ndv" run --node "n$index" -- "$replica" "$index" 7000 7001 7002 >>"$work/n$index" &
done
await "a leader that counts" passes 20 committed n0 n1 n2

old=$(leader)
mapfile -t rest < <(others "$old")
"$ndv" fault partition "$old" "${rest[0]},${rest[1]}"
# It may yet read an answer that had arrived before.
most=$(($(highest committed n0 n1 n2) + 1))
await "the others to go on without $old" passes $((most + 20)) committed "${rest[@]}"
! passes "$most" committed "$old" || fail "$old to commit nothing while it is cut off"

"$ndv" fault heal
await "$old to catch up" passes $((most + 20)) stored "$old"

# The new leader then has a majority only with the old one.
follower=$(others "$(leader)" | grep -vx -m 1 "$old")
"$ndv" fault crash "$follower"
await "the count to go on without $follower" \
    passes $(($(highest committed n0 n1 n2) + 20)) committed n0 n1 n2

twice=$(cat "$work"/n? | awk '$1 == "committed" && seen[$2]++ { print $2 }')
[[ -z $twice ]] || fail "no number to be given out twice, and not: $twice"
echo "the count has reached $(highest committed n0 n1 n2), and no number was given out twice"
