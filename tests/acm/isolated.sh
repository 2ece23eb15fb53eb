#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# usage: isolated.sh NDV PLUG_IN
#
# ibacm replaces files at fixed paths in /run, so it gets a /run and a network of its own.
# shellcheck disable=SC2016
set -euo pipefail
export PATH=$PATH:/usr/sbin

skip() {
    echo "skipped: $1"
    exit 77
}

isolate() {
    unshare --map-root-user --mount --net -- \
        sh -c 'mount -t tmpfs none /run && ip link set lo up && exec "$@"' sh "$@"
}

for program in ibacm ib_acme ibv_rc_pingpong ucmatose ip rdma; do
    command -v $program >/dev/null || skip "$program is not installed"
done
/usr/bin/python3 -c 'import pyverbs' 2>/dev/null || skip "pyverbs is not installed"
isolate true || skip "this user cannot make namespaces"

work=$(mktemp -d)
trap 'rm -rf -- "$work"' EXIT
mkdir "$work/providers"
cp -- "$2" "$work/providers"
NDV_FABRIC=$work/fabric isolate "$1" run --link-layer ib --devices 2 --ports 2 -- \
    env PYTHONPATH="$(dirname -- "$0")/../.." /usr/bin/python3 -B \
    "$(dirname -- "$0")/resolution.py" "$1" "$work"
