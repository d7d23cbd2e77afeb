#!/bin/bash
# Usage: prepare.sh FOLDER NAME
#
# Builds the installer's image, which needs the network, from the tarball that the package tests
# have left in FOLDER, into FOLDER/NAME.
set -euo pipefail

tarballs=("$1"/pulld-*-linux-"$(uname -m)".tar.gz)
# ctest shows this status as skipped. The test itself says what it leaves out.
[[ -e ${tarballs[0]} ]] && command -v jq >/dev/null || exit 77
"$(dirname "$0")/../../../deploy/packaging/image/build" "${tarballs[0]}" "$1/$2"
