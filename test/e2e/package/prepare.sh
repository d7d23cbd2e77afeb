#!/bin/bash
# Usage: prepare.sh BUILD OUT
#
# Does the part of the package tests that needs the network. It packs the build in BUILD, and leaves
# in OUT the packages, a fresh Debian tree, and what the .deb and the program rpm need beyond it.
set -euo pipefail

build=$1
out=$2
here=$(dirname "$0")
cache=${XDG_CACHE_HOME:-$HOME/.cache}/pulld

# ctest shows this status as skipped. The test itself says what it leaves out.
skipped=77
for tool in debootstrap dpkg-shlibdeps patchelf rpmbuild; do
  command -v "$tool" >/dev/null || exit "$skipped"
done
((EUID == 0)) || exit "$skipped"

# shellcheck source=/dev/null
suite=$(. /etc/os-release && echo "$VERSION_CODENAME")
tree=$cache/$suite
mkdir -p "$cache"
exec {lock}>"$tree.lock"
flock "$lock"
if [[ ! -d $tree ]]; then
  # shellcheck disable=SC2016 # apt fills in the field.
  mirror=$(apt-get indextargets --format '$(REPO_URI)' "Codename: $suite" "Component: main" \
    "Origin: Debian" | sed -n 1p)
  rm -rf --one-file-system "$tree.partial"
  # Its mounts stay in a namespace of their own.
  unshare --mount debootstrap --variant=minbase --include=systemd "$suite" "$tree.partial" \
    "${mirror:?apt knows no Debian source; run apt-get update}"
  rm "$tree.partial"/var/cache/apt/archives/*.deb "$tree.partial"/var/lib/apt/lists/*_*
  mv "$tree.partial" "$tree"
fi
# A machine makes its own devices, and in a user namespace it could not copy these.
find "$tree/dev" -type c -delete
flock --unlock "$lock"

mkdir -p "$out"
rm -f "$out"/pulld*
cpack --config "$build/CPackConfig.cmake" -B "$out"
"$here/../../../deploy/packaging/rpm/build" "$build" "$out"
ln -sfn "$tree" "$out/debian"
"$here/download.sh" "$tree" "$out/dependencies" "$out"/pulld_*.deb
"$here/download.sh" "$tree" "$out/rpm-tools" rpm
