# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Installs what packages.txt lists and this machine lacks. Needs common.sh.
# shellcheck shell=bash disable=SC2154

have_package() {
    local package=$1 provides=$2
    case $provides in
    /*) compgen -G "$provides" >/dev/null && return ;;
    *) command -v -- "$provides" >/dev/null && return ;;
    esac
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]]
}

missing_packages() {
    local group package provides
    while read -r group package provides _; do
        if [[ " $* " == *" $group "* ]] && ! have_package "$package" "$provides"; then
            echo "$package"
        fi
    done <"$source_dir/scripts/lib/packages.txt" | sort -u
}

can_install() {
    command -v apt-get >/dev/null && { ((EUID == 0)) || command -v sudo >/dev/null; }
}

apt_get_as_root() {
    local sudo=()
    ((EUID == 0)) || sudo=(sudo)
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq -o DPkg::Lock::Timeout=300 "$@" >&2 </dev/null
}

# One unreachable repository fails the update, though the others may hold all that is needed.
update_package_lists() {
    apt_get_as_root update || note "some package lists could not be updated"
}

# apt's own user cannot enter a private cache.
apt_download() {
    apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$@" >&2
}

# with_fresh_lists COMMAND...: if COMMAND fails, updates apt's lists and tries again.
with_fresh_lists() {
    "$@" 2>/dev/null && return
    if can_install; then update_package_lists; fi
    "$@"
}

# unpack_packages FOLDER PACKAGE...
unpack_packages() {
    local folder=$1 work=$1.partial file
    [[ ! -d $folder ]] || return 0
    rm -rf -- "$work"
    mkdir -p -- "$work/root"
    cd "$work" || exit
    (($# == 1)) || with_fresh_lists apt_download "${@:2}" || die "please put in PATH: ${*:2}"
    for file in ./*.deb; do
        [[ ! -e $file ]] || dpkg-deb -x "$file" root
    done
    mv root "$folder"
    rm -rf -- "$work"
}

# use_daemon PACKAGE: puts the program of that name in PATH. Installing the package would start it,
# open to the network, so it is only unpacked.
use_daemon() {
    command -v -- "$1" >/dev/null && return
    locked "$cache_dir/$1.lock" unpack_packages "$cache_dir/$1" "$1"
    PATH=$PATH:$cache_dir/$1/usr/bin
}

# For /run/guest/storage. They too would start services, so they are only unpacked, with those of
# their dependencies that this machine lacks.
use_storage_tools() {
    local plan lacking
    export NDV_STORAGE_TOOLS=$cache_dir/storage-tools
    [[ ! -d $NDV_STORAGE_TOOLS ]] || return 0
    plan=$(with_fresh_lists apt-get --simulate install --no-install-recommends \
        nvme-cli nfs-kernel-server open-iscsi) || die "apt does not offer the storage tools"
    mapfile -t lacking < <(sed -nE 's/^Inst ([^ ]+) \(.*/\1/p' <<<"$plan")
    locked "$NDV_STORAGE_TOOLS.lock" unpack_packages "$NDV_STORAGE_TOOLS" "${lacking[@]}"
}

# conda_environment NAME PACKAGE...: puts conda-forge's packages in $cache_dir/NAME, once.
conda_environment() {
    [[ ! -e $cache_dir/$1/complete ]] || return 0
    command -v micromamba >/dev/null || die "please put micromamba in PATH, for: ${*:2}"
    micromamba create --quiet --yes --prefix "$cache_dir/$1" --override-channels \
        --channel conda-forge "${@:2}" >&2 || die "could not install: ${*:2}"
    touch -- "$cache_dir/$1/complete"
}

# dnf_names PACKAGE...: fails unless each has any.
dnf_names() {
    local package
    for package; do
        awk -v package="$package" '$2 == package { for (i = 4; i <= NF; i++) { print $i; found = 1 } }
            END { exit !found }' "$source_dir/scripts/lib/packages.txt" || return
    done | sort -u | xargs
}

# install_named PACKAGE...
install_named() {
    local names
    if ! can_install && command -v dnf >/dev/null && names=$(dnf_names "$@"); then
        die "please run this, though the names are untried: sudo dnf install $names"
    fi
    can_install || die "please install these packages (Debian's names): $*"
    note "installing $*"
    update_package_lists
    apt_get_as_root install -y --no-install-recommends "$@" || die "could not install: $*"
}

# install_packages GROUP...
install_packages() {
    local missing
    mapfile -t missing < <(missing_packages "$@")
    ((${#missing[@]} == 0)) || install_named "${missing[@]}"
}
