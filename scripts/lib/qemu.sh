# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# The virtual machine behind scripts/guest, whose settings it reads. A guest's files are in
# $run_dir: its initramfs, its console, and the outcome that it reports.
# shellcheck shell=bash disable=SC2034,SC2154

# A busy host delays a guest's timers, which its kernel would take for broken hardware.
trust_the_clock=(no_timer_check tsc=reliable)
# Seconds to reach the initramfs, which takes about 3 under emulation on a quiet machine.
boot_limit=45

# qemu_command ACCELERATOR: sets the array qemu to what every boot shares.
qemu_command() {
    # A kernel without ACPI finds only one processor in each socket.
    qemu=(qemu-system-x86_64 -nodefaults -no-user-config -no-reboot -display none
        -smp '2,sockets=2' -kernel "$kernel_image")
    case $1 in
    kvm) qemu+=(-accel kvm -cpu host) ;;
    # Emulating the string and vector instructions of a richer model only makes it slower.
    tcg) qemu+=(-accel 'tcg,thread=multi' -cpu qemu64) ;;
    esac
}

# Nested KVM may open and yet never boot. A kernel without a root panics, which ends QEMU.
probe_accelerator() {
    local verdict=$1 boot_id accel=tcg
    boot_id=$(</proc/sys/kernel/random/boot_id)
    if ! grep -qs "^$boot_id " "$verdict"; then
        qemu_command kvm
        if timeout -s KILL 6 "${qemu[@]}" -m 512 -serial stdio -append 'console=ttyS0 panic=-1' \
            </dev/null 2>&1 | grep -a 'Unable to mount root' >/dev/null; then
            accel=kvm
        fi 2>/dev/null
        echo "$boot_id $accel" >"$verdict"
    fi
    cut -d ' ' -f 2 "$verdict"
}

best_accelerator() {
    if [[ -w /dev/kvm ]]; then
        locked "$cache_dir/accelerator.lock" probe_accelerator "$cache_dir/accelerator"
    else
        echo tcg
    fi
}

pack_initramfs() (
    cd "$run_dir/initramfs" || exit
    mkdir bin modules
    cp -- "$(command -v busybox)" bin
    cp -- "$source_dir/scripts/lib/guest/init" .
    modprobe -C /dev/null -d "$kernel_dir" -S "$kernel_release" --show-depends \
        -a virtio_pci virtio_console virtio_net 9pnet_virtio 9p overlay |
        sed -n 's/^insmod \(.*\.ko\).*/\1/p' | awk '!seen[$0]++' |
        while read -r module; do
            cp -- "$module" modules
            echo "${module##*/}"
        done >modules/order
    find . | busybox cpio -o -H newc >../initramfs.cpio 2>/dev/null
)

# add_port NAME FILE: what the guest writes to its port NAME goes to FILE.
add_port() {
    qemu+=(-chardev "file,id=$1,path=${2//,/,,}" -device "virtserialport,chardev=$1,name=$1")
}

# A cable is a Unix socket between two guests.
add_network() {
    local server=off
    ((host_number == 1)) || server=on
    if [[ $cable ]]; then
        qemu+=(-netdev "stream,id=wire,server=$server,addr.type=unix,addr.path=${cable//,/,,}")
    else
        qemu+=(-netdev 'user,id=wire,restrict=on,ipv6=off')
    fi
    qemu+=(-device "virtio-net-pci,netdev=wire,romfile=,mac=52:54:00:00:00:0$host_number")
    if [[ $capture ]]; then
        qemu+=(-object "filter-dump,id=capture,netdev=wire,file=${capture//,/,,}")
    fi
}

# The first stage announces itself before it loads any module.
reached_initramfs() {
    grep -qs 'guest: first stage' "$run_dir/console"
}

# Ends a guest whose kernel hangs while it boots.
watch_boot() {
    local deadline=$((SECONDS + boot_limit))
    until reached_initramfs || ! kill -0 "$qemu_pid" 2>/dev/null; do
        if ((SECONDS >= deadline)); then
            kill "$qemu_pid" || true
            return
        fi
        sleep 0.2
    done
}

# run_qemu KERNEL_OPTION...: boots the guest, waits for its end, and sets qemu_status.
run_qemu() {
    local out err copiers=()
    local options=(console=ttyS0 loglevel=5 panic=-1 oops=panic softlockup_panic=1
        cryptomgr.notests "${trust_the_clock[@]}" "$@")
    # QEMU would truncate a file behind /dev/stdout, and cannot open a socket there.
    exec {out}> >(cat)
    copiers+=($!)
    exec {err}> >(cat >&2 {out}>&-)
    copiers+=($!)

    qemu_command "$accel"
    qemu+=(-m "$memory" -initrd "$run_dir/initramfs.cpio" -serial "file:$run_dir/console"
        -append "${options[*]}"
        -fsdev 'local,id=root,path=/,security_model=none,readonly=on,multidevs=remap'
        -device 'virtio-9p-pci,fsdev=root,mount_tag=root'
        -device 'virtio-serial-pci,ioeventfd=off')
    add_network
    add_port stdout "/dev/fd/$out"
    add_port stderr "/dev/fd/$err"
    add_port outcome "$run_dir/outcome"

    rm -f -- "$run_dir/console"
    timeout --foreground -k 5 "$time_limit" "${qemu[@]}" </dev/null &
    qemu_pid=$!
    exec {out}>&- {err}>&-
    watch_boot
    if [[ $cable ]] && reached_initramfs; then touch -- "$cable.ready"; fi
    qemu_status=0
    wait "$qemu_pid" || qemu_status=$?
    qemu_pid=
    wait "${copiers[@]}" || true
}

stop_qemu() {
    if [[ ${qemu_pid-} ]] && kill "$qemu_pid" 2>/dev/null; then
        wait "$qemu_pid" || true
    fi
}
