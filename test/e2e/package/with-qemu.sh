#!/bin/bash
# Usage: with-qemu.sh COMMAND...
#
# Runs a command where the kernel starts arm64 programs with qemu. That holds only in a user
# namespace made for it, which needs Linux 6.7, and leaves this machine's own binfmt handlers alone.
set -euo pipefail

qemu=$(realpath "$(command -v qemu-aarch64-static)")

coproc holder { exec unshare --user --mount sh -c 'echo; read -r _'; }
read -r <&"${holder[0]}"
# shellcheck disable=SC2154 # coproc sets it.
pid=$holder_PID
# Every user is itself, so that packages can give their files to any.
echo '0 0 4294967295' >"/proc/$pid/uid_map"
echo '0 0 4294967295' >"/proc/$pid/gid_map"
inside=(nsenter --target "$pid" --user --mount "--wd=$PWD")

# The handlers last as long as this mount. It is not in /proc, which the tests mount again.
handlers=$(mktemp -d)
trap 'rmdir "$handlers"' EXIT
"${inside[@]}" mount -t binfmt_misc binfmt_misc "$handlers"
elf_for_arm64='\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\xb7\x00'
mask='\xff\xff\xff\xff\xff\xff\xff\x00\xff\xff\xff\xff\xff\xff\xff\xff\xfe\xff\xff\xff'
# With F the kernel keeps qemu open, so it serves every root.
printf '%s' ":arm64:M::$elf_for_arm64:$mask:$qemu:F" |
  "${inside[@]}" tee "$handlers/register" >/dev/null
"${inside[@]}" "$@"
