# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Debian's stock kernels, unpacked into the cache and never installed. Needs packages.sh.
# shellcheck shell=bash disable=SC2034,SC2154

source "$source_dir/scripts/lib/debug_kernel.sh"
source "$source_dir/scripts/lib/suites.sh"

# Where a kernel is looked for, in this order, if the machine's apt does not offer it.
other_suites=('stable stable-backports' oldstable unstable)

# For make. A module for a guest needs no BTF, and so no pahole.
without_btf=(CONFIG_DEBUG_INFO_BTF_MODULES= CONFIG_PAHOLE_VERSION=0 PAHOLE_VERSION=0)

# The modules that guests can load, as patterns below lib/modules/RELEASE/kernel.
guest_modules=(
    arch/x86/crypto crypto lib 'drivers/char/virtio_console.*' drivers/infiniband/core
    drivers/infiniband/sw/rxe drivers/net/{dummy,net_failover,tun,veth,virtio_net}'.*'
    drivers/virtio fs/{9p,configfs,fscache,netfs,overlayfs}
    net/{802,8021q,9p,bridge,core,ipv4,ipv6,llc,sched}
    block drivers/block/{brd.'*',loop.'*',null_blk} drivers/infiniband/ulp/{iser,isert,srp,srpt}
    drivers/scsi/{libiscsi,scsi_{common,mod,transport_{iscsi,srp}},sd_mod}'.*' drivers/{nvme,target}
    fs/{ext4,jbd2,lockd,mbcache.'*',nfs,nfs_common,nfsd} net/{dns_resolver,sunrpc}
)

# The releases that apt knows, such as 6.1.0-37-amd64, the oldest first.
known_releases() {
    apt-cache "${suite_options[@]}" pkgnames linux-headers- |
        sed -nE 's/^linux-headers-([0-9]+\.[0-9]+\..*[0-9]-amd64)$/\1/p' | sort -V
}

known_versions() {
    known_releases | cut -d . -f 1,2 | uniq | awk -F . '$1 > 6 || ($1 == 6 && $2 >= 1)' | grep .
}

remember_versions() {
    local versions
    [[ ! -s $1 ]] || return 0
    command -v apt-get >/dev/null || die "guests need apt, for Debian's kernels"
    versions=$(with_fresh_lists known_versions) || die "apt offers none of Debian's kernels from 6.1"
    echo "$versions" >"$1"
}

# Prints the versions that the machine's apt offers, the oldest first. Asks apt once.
offered_versions() {
    locked "$cache_dir/versions.lock" remember_versions "$cache_dir/versions" &&
        cat -- "$cache_dir/versions"
}

# dependencies PATTERN PACKAGE...: those of their direct dependencies that match.
dependencies() {
    apt-cache "${suite_options[@]}" depends --important "${@:2}" |
        sed -nE "s/^ *Depends: ($1)$/\1/p" | sort -u
}

# download_kernel VERSION: its newest release. Newer images are only a name for three packages.
download_kernel() {
    local release images parts
    release=$(known_releases | grep "^${1/./\\.}\." | tail -n 1)
    [[ $release ]] || return
    images=("linux-image-$release" "linux-headers-$release")
    mapfile -t parts < <(dependencies 'linux-(base|binary|headers|kbuild|modules)-[0-9].*' \
        "${images[@]}")
    apt_download "${suite_options[@]}" "${images[@]}" "${parts[@]}" || return
    ((${#suite_options[@]} > 0)) || return 0
    mapfile -t parts < <(dependencies '(gcc|linux-compiler|linux-kbuild)-.*' "linux-headers-$release")
    download_with_dependencies "${parts[@]}"
}

download_from_other_suites() {
    local suites
    install_packages suites
    for suites in "${other_suites[@]}"; do
        # shellcheck disable=SC2086
        use_suites $suites && download_kernel "$1" && return
    done
    return 1
}

# little_endian FILE OFFSET BYTES
little_endian() {
    od -An -j "$2" -N "$3" -t "u$3" -- "$1"
}

# An emulated processor needs seconds to decompress a kernel, so guests boot the plain ELF file. The
# offsets are those of the x86 boot protocol; the payload's last four bytes are its unpacked size.
decompress_kernel() {
    local image=$1 start length tool=xz
    start=$((($(little_endian "$image" 0x1f1 1) + 1) * 512 + $(little_endian "$image" 0x248 4)))
    length=$(($(little_endian "$image" 0x24c 4) - 4))
    (($(little_endian "$image" "$start" 4) != 0xfd2fb528)) || tool=zstd
    dd if="$image" bs=1M iflag=skip_bytes,count_bytes skip="$start" count="$length" status=none |
        "$tool" -dc
}

# keep_modules FROM_ROOT TO_ROOT RELEASE
keep_modules() (
    local target=$PWD/$2/lib/modules/$3 pattern
    mkdir -p -- "$target"
    cd "$(find "$1" -type d -path "*/lib/modules/$3")" || exit
    cp -- modules.* "$target"
    for pattern in "${guest_modules[@]}"; do
        find kernel -path "kernel/$pattern" -prune -exec cp -r --parents -t "$target" {} +
    done
    find "$target" -name '*.ko.xz' -exec xz -d {} +
    depmod -b "${target%/lib/modules/*}" "$3"
)

# A kernel from another suite has come with that suite's compiler, which its headers then name.
adopt_compiler() {
    # Older packages have their libraries outside /usr.
    if [[ -d root/lib/x86_64-linux-gnu ]]; then cp -a root/lib/x86_64-linux-gnu kernel/usr/lib; fi
    bind_programs "$1" kernel/usr/{bin,lib*/gcc,lib/linux-kbuild-*}
    echo "override CROSS_COMPILE = $1/usr/bin/x86_64-linux-gnu-" >>kernel/headers/.kernelvariables
}

# unpack_kernel FINAL_FOLDER: turns the packages in the current folder into ./kernel.
unpack_kernel() {
    local release
    printf '%s\0' ./*.deb | xargs -0 -P 2 -I '{}' dpkg-deb -x '{}' root
    release=$(echo root/usr/src/linux-headers-*-amd64)
    release=${release#*/linux-headers-}
    mkdir kernel
    echo "$release" >kernel/release
    decompress_kernel "$(find root -type f -name 'vmlinuz*' -print -quit)" >kernel/vmlinux
    keep_modules root kernel "$release"
    rm -rf root/usr/{lib/modules,share}
    mv root/usr kernel/usr
    ln -s "usr/src/linux-headers-$release" kernel/headers
    sed -i -E "s|([ =])/usr/src/|\1${1//[&|\\]/\\&}/usr/src/|" kernel/headers/Makefile
    if ((${#suite_options[@]} > 0)); then adopt_compiler "$1"; fi
}

fetch_kernel() {
    local version=$1 folder=$2 work=$2.partial offered
    ! grep -qsxF "${guest_modules[*]}" "$folder/kept" || return 0
    offered=$(offered_versions) || exit
    note "unpacking Debian's Linux $version into $folder"
    rm -rf -- "$work"
    mkdir -- "$work"
    cd "$work" || exit
    if grep -qxF "$version" <<<"$offered"; then
        with_fresh_lists download_kernel "$version"
    else
        download_from_other_suites "$version"
    fi || die "apt cannot download linux-image-$version.*-amd64"
    unpack_kernel "$folder"
    echo "${guest_modules[*]}" >kernel/kept
    rm -rf -- "$folder"
    mv kernel "$folder"
    rm -rf -- "$work"
}

# The headers insist on the release of GCC that built their kernel.
install_compiler() {
    local compiler
    compiler=$(grep -oE 'gcc-[0-9]+$' "$kernel_dir/headers/.kernelvariables")
    [[ -e $kernel_dir/usr/bin/x86_64-linux-gnu-$compiler ]] || have_package "$compiler" "$compiler" ||
        install_named "$compiler"
}

# use_kernel VERSION|oldest|newest|debug: sets kernel_dir, kernel_image and kernel_release. Fetches
# the kernel once. The oldest and the newest are of those that the machine's apt offers.
use_kernel() {
    local version=$1
    case $version in
    oldest) version=$(offered_versions | sed -n 1p) || exit ;;
    newest) version=$(offered_versions | tail -n 1) || exit ;;
    esac
    [[ $version =~ ^([0-9]+\.[0-9]+|debug)$ ]] ||
        die "the kernel must be a version such as 6.12, oldest, newest or debug; not '$1'"
    install_packages module
    kernel_dir=$cache_dir/linux-$version
    if [[ $version == debug ]]; then
        locked "$kernel_dir.lock" build_debug_kernel "$kernel_dir"
        kernel_image=$kernel_dir/bzImage
    else
        locked "$kernel_dir.lock" fetch_kernel "$version" "$kernel_dir"
        kernel_image=$kernel_dir/vmlinux
        install_compiler
    fi
    kernel_release=$(<"$kernel_dir/release")
}
