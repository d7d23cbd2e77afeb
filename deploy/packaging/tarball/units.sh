# shellcheck shell=sh
# What install and uninstall know about the units that the tarball puts into /etc/systemd/system.

# shellcheck disable=SC2034
unit_names="pulld.socket pulld.service pulld-watch.service"

# Each unit ends with this line, made from the text above it.
checksum_line() {
  echo "# An upgrade keeps this file once it no longer has the checksum $(sha256sum | cut -c 1-16)."
}

# is_edited UNIT_FILE TREE. A unit from before 0.2.0 has no checksum, and is compared with the copy
# in the TREE that it came from.
is_edited() {
  if [ -L "$1" ]; then
    return 0
  elif [ ! -e "$1" ] || is_same "$1" "$2/lib/systemd/system/${1##*/}"; then
    return 1
  fi
  [ "$(tail -n 1 "$1")" != "$(sed '$d' "$1" | checksum_line)" ]
}

# Minimal systems lack cmp.
is_same() {
  [ -f "$1" ] && [ -f "$2" ] && [ "$(sha256sum <"$1")" = "$(sha256sum <"$2")" ]
}
