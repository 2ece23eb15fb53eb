#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Every kernel test believes what scripts/guest reports, so that is tested too.
set -euo pipefail
runner=$(realpath -- "$(dirname -- "$0")/../../scripts/guest")
work=$(mktemp -d)
trap 'rm -rf -- "$work"' EXIT
mkdir "$work/a folder, with a comma"
cd "$work/a folder, with a comma"

# expect_status STATUS ARGUMENT...
expect_status() {
    local status=0
    "$runner" --device none "${@:2}" >out 2>err || status=$?
    if ((status != $1)); then
        echo "scripts/guest ${*:2}: status $status, expected $1"
        cat out err
        exit 1
    fi
}

echo "bad options are refused"
expect_status 125
expect_status 125 --kernel 2.6 -- true
expect_status 125 --timeout soon -- true

echo "a kernel warning fails a command that succeeded"
expect_status 125 -- sh -c 'echo "<4>WARNING: CPU: 0 PID: 1 at the test" >/dev/kmsg'
grep -q 'at the test' err

echo "a guest that takes too long is stopped"
expect_status 124 --timeout 1 -- sleep 1000

echo "a boot that hangs is tried again"
mkdir "$work/bin"
cat >"$work/bin/qemu-system-x86_64" <<'END'
#!/bin/bash
mkdir frozen 2>/dev/null && set -- "$@" -S
PATH=${PATH#*:} exec qemu-system-x86_64 "$@"
END
chmod +x "$work/bin/qemu-system-x86_64"
PATH=$work/bin:$PATH expect_status 0 --accel tcg -- true
grep -q 'before it reached the initramfs' err

echo "arguments, folder, output and status arrive unchanged; the host's files stay as they are"
# shellcheck disable=SC2016
{
    arguments=('two words' '' '$(exit 1)' "'\"\\" '*' $'new\nline' --)
    script='pwd; printf "[%s]" "$@"; seq 50000; echo text >/dev/stderr; : >new; sleep 1000 & exit 7'
}
expect_status 7 -- sh -c "$script" sh "${arguments[@]}"
cmp out <(pwd && printf '[%s]' "${arguments[@]}" && seq 50000)
grep -qx text err
[[ ! -e new ]]
