# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Debian sid's rdma-core, with its Python and its tests, unpacked into the cache. Needs packages.sh.
# shellcheck shell=bash disable=SC2154

source "$source_dir/scripts/lib/suites.sh"

fetch_newest_rdma_core() {
    local folder=$1 work=$1.partial libraries=root/usr/lib/x86_64-linux-gnu
    [[ ! -d $folder ]] || return 0
    note "unpacking Debian sid's rdma-core into $folder"
    rm -rf -- "$work"
    mkdir -- "$work"
    cd "$work" || exit
    use_suites unstable
    download_with_dependencies python3-pyverbs ibverbs-providers || die "apt cannot download pyverbs"
    apt_download "${suite_options[@]}" rdma-core || die "apt cannot download rdma-core"
    printf '%s\0' ./*.deb | xargs -0 -I '{}' dpkg-deb -x '{}' root
    # libibverbs looks for its providers in the machine's folder, and then among the libraries.
    ln -s -r -t "$libraries" "$libraries"/libibverbs/*.so
    bind_programs "$folder" root/usr/bin/python3*
    mv root "$folder"
    rm -rf -- "$work"
}

use_newest_rdma_core() {
    install_packages suites
    export NDV_NEWEST_RDMA_CORE=$cache_dir/pyverbs-sid
    locked "$NDV_NEWEST_RDMA_CORE.lock" fetch_newest_rdma_core "$NDV_NEWEST_RDMA_CORE"
}
