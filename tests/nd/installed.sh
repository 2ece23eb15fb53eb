#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# usage: installed.sh COMPILER
#
# Builds the examples against an installation that has been moved, in both ways, and runs them.
set -euo pipefail
compiler=$1
here=$(realpath -- "$(dirname -- "$0")")
work=$(mktemp -d)
trap 'rm -rf -- "$work"' EXIT
export NDV_FABRIC=$work/fabric
cd "$work"
cp -r -- "$here/../../examples" source

DESTDIR=$work/staged cmake --install "$NDV_BUILD_DIR" --prefix /prefix >/dev/null
mv staged/prefix moved
PKG_CONFIG_PATH=$(dirname -- "$(find "$work/moved" -name ndverbs-nd.pc)")
export PKG_CONFIG_PATH

cmake -G Ninja -S source -B by-cmake -DCMAKE_CXX_COMPILER="$compiler" \
    -DCMAKE_PREFIX_PATH="$work/moved" >/dev/null
cmake --build by-cmake
moved/bin/ndv run -- "$here/examples.sh" by-cmake 127.0.0.1

mkdir by-pkg-config
read -ra flags < <(pkg-config --cflags --libs ndverbs-nd)
for file in source/*.cpp; do
    "$compiler" -std=c++20 "$file" "${flags[@]}" -o "by-pkg-config/$(basename -- "$file" .cpp)"
done
LD_LIBRARY_PATH=$(pkg-config --variable=libdir ndverbs-nd) \
    moved/bin/ndv run -- "$here/examples.sh" by-pkg-config 127.0.0.1
