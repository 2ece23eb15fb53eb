#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# usage: embedded.sh NDV ND_TESTS
#
# Removal reaches every process of a fabric, so the tests get one of their own.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf -- "$work"' EXIT
export NDV_FABRIC=$work/fabric

"$1" run -- "$2" 127.0.0.1
# Without this variable, libibverbs frees no object of a device that has been removed.
RDMAV_ALLOW_DISASSOC_DESTROY=1 "$1" run -- "$2" 127.0.0.1 '[removal]' -- "$1" fault remove
