#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# usage: examples.sh FOLDER ADDRESS
#
# Runs the examples that were built in FOLDER, on whatever device owns the local ADDRESS.
set -euo pipefail
examples=$(realpath -- "$1")
address=$2
work=$(mktemp -d)
server=
trap '[[ -z $server ]] || kill "$server"; rm -rf -- "$work"' EXIT
trap 'echo "failed at line $LINENO: $BASH_COMMAND" >&2' ERR
set -o errtrace
cd "$work"
mkfifo announcement

# start PROGRAM INPUT: sets `server` and `port`.
start() {
    timeout 60 "$examples/$1" "$address" <"$2" >announcement 2>>complaints &
    server=$!
    read -r _ _ _ port <announcement || { cat complaints >&2 && false; }
}

client() {
    timeout 60 "$examples/$1" "$address" "$port"
}

{ seq 20 && echo && printf '%4096s\n' full; } >lines
start echo_server /dev/null
client echo_client <lines >first &
client echo_client <lines >second
wait $!
cmp lines first
cmp lines second
kill "$server"
wait "$server" || true
server=

for size in 0 $((2 * 1024 * 1024 + 1)); do
    head -c "$size" /dev/urandom >original
    start file_transfer original
    client file_transfer >copy
    wait "$server"
    server=
    cmp original copy
done

status=0
client echo_client </dev/null 2>refusal || status=$?
((status == 1))
grep -qx 'echo_client: cannot connect: Connection refused' refusal
diff /dev/null complaints
echo "the examples work at $address"
