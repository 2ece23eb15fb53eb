# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Builds the kernel of debug_kernel.config from Debian's source, into a folder like those that
# kernels.sh unpacks. An interrupted build resumes. Needs packages.sh.
# shellcheck shell=bash disable=SC2154

debug_config=$source_dir/scripts/lib/debug_kernel.config

download_kernel_source() {
    local package
    package=linux-source-$(offered_versions | sed -n 1p)
    rm -rf -- ./*.deb unpacked
    apt_download "$package" || return
    mkdir unpacked
    dpkg-deb --fsys-tarfile ./*.deb | tar -xO "./usr/src/$package.tar.xz" |
        tar -xJ -C unpacked --strip-components=1 && mv unpacked headers
}

# Kconfig silently drops an option whose dependencies are not met.
configure_debug_kernel() {
    make -s -C headers allnoconfig KCONFIG_ALLCONFIG="$debug_config"
    if grep '^CONFIG_' "$debug_config" | grep -vxFf headers/.config >&2; then
        die "the kernel's configuration refused the options above"
    fi
}

# Leaves what guests boot, and of the tree what a module's build needs. The image is not the ELF
# file, whose PVH entry runs instrumented code before KASAN is set up.
finish_debug_kernel() {
    make -s -C headers kernelrelease >release
    make -s -C headers modules_install INSTALL_MOD_PATH="$PWD"
    rm -f -- lib/modules/*/{build,source}
    mv headers/arch/x86/boot/bzImage .
    rm -rf -- ./*.deb headers/{.tmp_*,vmlinux*,Documentation,drivers,fs,kernel,mm,net,sound}
    find headers/arch -mindepth 1 -maxdepth 1 -type d ! -name x86 -exec rm -r {} +
}

# build_debug_kernel FOLDER
build_debug_kernel() {
    local folder=$1 work=$1.partial
    ! cmp -s -- "$debug_config" "$folder/config" || return 0
    install_packages debug
    note "building the debug kernel in $work, which takes about 15 minutes of processor time"
    mkdir -p -- "$work"
    cd "$work" || exit
    [[ -d headers ]] || with_fresh_lists download_kernel_source ||
        die "apt cannot download the source of its oldest kernel"
    configure_debug_kernel
    make -s -j "$(nproc)" -C headers bzImage modules >&2 || die "the debug kernel does not build"
    finish_debug_kernel
    cp -- "$debug_config" config
    rm -rf -- "$folder"
    mv -- "$work" "$folder"
}
