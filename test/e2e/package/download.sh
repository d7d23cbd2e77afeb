#!/bin/bash
# Usage: download.sh TREE FOLDER [APT_OPTION...] PACKAGE...
#
# Leaves in FOLDER the .debs that the Debian in TREE lacks for those packages.
set -euo pipefail

apt=(apt-get -qq -o "Dir::State::status=$1/var/lib/dpkg/status" -o Dir::Cache::pkgcache=
  -o Dir::Cache::srcpkgcache= -o "Dir::Cache::archives=$2" -o Debug::NoLocking=1
  -o APT::Sandbox::User=root)
rm -rf "$2"
mkdir -p "$2/partial"
"${apt[@]}" install --download-only --no-install-recommends "${@:3}"
