# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Folders and messages that every script shares.
# shellcheck shell=bash disable=SC2034

source_dir=$(realpath -- "$(dirname -- "${BASH_SOURCE[0]}")/../..")
build_dir=$(realpath -m -- "${NDV_BUILD_DIR:-$source_dir/build}")
cache_dir=${XDG_CACHE_HOME:-~/.cache}/ndverbs

# modprobe and rdma live in sbin, which an ordinary user's PATH leaves out.
PATH=$PATH:/usr/sbin:/sbin

note() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
    note "$@"
    exit "${failure_status:-1}"
}

# Prints the running script's opening comment.
usage() {
    sed -n '3,/^[^#]/s/^# \?//p' "$0"
}

# For a script that takes no arguments.
no_arguments() {
    case ${1-} in
    '') ;;
    -h | --help) usage && exit ;;
    *) die "unexpected argument '$1' (try --help)" ;;
    esac
}

# one_of WHAT VALUE CHOICE...
one_of() {
    local what=$1 value=$2 choice
    shift 2
    for choice; do
        [[ $value != "$choice" ]] || return 0
    done
    die "$what must be one of: $*; not '$value'"
}

# locked FILE COMMAND...: runs COMMAND in a subshell, while no other holder of FILE runs.
locked() (
    mkdir -p -- "${1%/*}"
    exec 9>>"$1"
    flock 9
    "${@:2}"
)
