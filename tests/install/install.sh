#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# usage: install.sh VERSION RDMA_CORE_RELEASE
#
# Installs $NDV_BUILD_DIR in a temporary prefix, moves that, and uses it.
set -euo pipefail
source "$(dirname -- "$0")/common.sh"

version=$1
release=$2
sources=$(realpath -- "$(dirname -- "$0")/../..")
work=$(realpath -- "$(mktemp -d)")
trap 'rm -rf -- "$work"' EXIT
prefix="$work/moved prefix"
ndv=$prefix/bin/ndv
export NDV_FABRIC=$work/fabric

stands_alone() {
    says 0 "libraries are in $prefix/lib/ndverbs" "$ndv" doctor
    says 1 '' grep -rF "$work/first" "$prefix"
    readelf --dynamic "$ndv" "$prefix"/lib/ndverbs/*.so >"$work/dynamic"
    says 1 '' grep -F -e "$NDV_BUILD_DIR" -e "$sources" "$work/dynamic"
}

# A library's release is known by its file name alone.
another_release() {
    local other=$((release + 1)) name
    name=libibverbs.so.1.14.$other.0
    mkdir -- "$work/other"
    cp -- "$(pkg-config --variable libdir libibverbs)/libibverbs.so.1" "$work/other/$name"
    ln -s -- "$name" "$work/other/libibverbs.so.1"
    ndv_refuses "$ndv" "$release" "$work/other" "$other"
    provider_refuses "$ndv" "$release" "$work/other" "$other"
}

# The real libibverbs opens only the name with its own number, so the others are preloaded.
other_interfaces() {
    local link links=()
    mapfile -t links < <(find "$prefix/lib/ndverbs" -type l -name 'libndverbs-rdmav*.so')
    ((${#links[@]} > 0))
    for link in "${links[@]}"; do
        LD_LIBRARY_PATH=$work/other:${link%/*} LD_PRELOAD=${link##*/} says 0 \
            "for rdma-core $release, but libibverbs is from rdma-core $((release + 1))." \
            ibv_asyncwatch --help
    done
}

# completions WORD...: what bash offers for the last word.
completions() {
    COMP_WORDS=(ndv "$@")
    COMP_CWORD=$#
    _ndv ndv "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    printf '%s\n' "${COMPREPLY[@]}"
}

# describes [COMMAND...]: the completion and the manual page know all that --help lists.
describes() {
    local word words typed=--
    words=$("$ndv" "$@" --help |
        sed -nE '/^Positionals:/,/^$/d; s/^  (-h,)?(--[a-z-]+|[a-z][a-z-]+)( .*)?$/\2/p' | sort)
    if grep -qv ^- <<<"$words"; then typed=; fi
    completions "$@" "$typed" | grep -vx -- -- | sort | diff <(echo "$words") -
    for word in $words; do
        grep -qF -- "${word//-/\\-}" "$prefix/share/man/man1/ndv.1"
        [[ $word == -* ]] || describes "$@" "$word"
    done
}

manual_and_completion() {
    # shellcheck source=tools/completion.bash
    source "$prefix/share/bash-completion/completions/ndv"
    describes
    [[ $(completions run --link-layer e) == ethernet ]]
    [[ $(completions fault --fabric run port-d) == port-down ]]
    [[ $(completions link add ndv0 --netdev lo) == lo* ]]
}

one_version() {
    says 0 "ndverbs ($version)" head -n 1 "$sources/debian/changelog"
    grep -qx "Version: *$version" "$sources/redhat/ndverbs.spec"
}

cmake --install "$NDV_BUILD_DIR" --prefix "$work/first"
mv -- "$work/first" "$prefix"
check 'ping-pong from a moved prefix' ping_pong ndv0 "$ndv" run --
check 'the prefix needs neither the build nor its first place' stands_alone
check 'a libibverbs of another release is explained' another_release
check 'so is one that looks for another file name' other_interfaces
check 'the manual page and the completion follow --help' manual_and_completion
check 'the packages have the version of the project' one_version
summarize
