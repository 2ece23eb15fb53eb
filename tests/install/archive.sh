#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# usage: archive.sh ARCHIVE
#
# Unpacks the portable archive in a path with spaces, and uses it with an empty environment. Root
# does that as the user nobody.
set -euo pipefail
source "$(dirname -- "$0")/common.sh"

work=$(realpath -- "$(mktemp -d)")
trap 'rm -rf -- "$work"' EXIT
home="$work/a home"
top=$(basename -- "$1" .tar.gz)
ndv=$home/$top/bin/ndv
user=(env -i -C / PATH=/usr/bin:/bin NDV_FABRIC="$work/fabric")

mkdir -- "$home"
if ((EUID == 0)); then
    chown -R nobody -- "$work"
    user=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups "${user[@]}")
fi

one_folder() {
    [[ $(ls -A -- "$home") == "$top" && -x $ndv ]]
    find "$home/$top" ! -type l \( ! -perm -o=r -o -perm /go=w \) | diff /dev/null -
}

"${user[@]}" tar -x -z -C "$home" <"$1"
check 'the archive has one folder, which everyone can read' one_folder
check 'its files need only glibc 2.34' find "$ndv" "$home/$top/lib/ndverbs" -type f \
    -exec "$(dirname -- "$0")/../../scripts/lib/check-portable" {} +
check 'ndv finds its libraries' says 0 "libraries are in $home/$top/lib" "${user[@]}" "$ndv" doctor
check 'ping-pong' ping_pong ndv0 "${user[@]}" "$ndv" run --
check 'ping-pong with a capture' \
    ping_pong ndv0 "${user[@]}" "$ndv" run --capture "$home/traffic.pcap" --
summarize
