#!/bin/bash
# Usage: build-release.sh COMMIT
#
# Builds the packages of an earlier release from git's history, and prints the folder that holds
# them. They are kept in the cache, so only the first call takes time.
set -euo pipefail

checkout=$(cd "$(dirname "$0")/../../.." && pwd)
commit=$(git -C "$checkout" rev-parse --verify "$1^{commit}")
release=${XDG_CACHE_HOME:-$HOME/.cache}/pulld/releases/$commit

if [[ ! -d $release/packages ]]; then
  rm -rf "$release"
  git clone --quiet --no-checkout "$checkout" "$release/source"
  cd "$release/source"
  git checkout --quiet "$commit"
  # 0.1.0 has its own name for BUILD_TESTING.
  cmake -S . -B build -G Ninja -DBUILD_TESTING=OFF -DPULLD_TESTS=OFF --no-warn-unused-cli
  cmake --build build
  cpack --config build/CPackConfig.cmake -B packages
  rm -r packages/_CPack_Packages
  mv packages "$release"
  rm -rf "$release/source"
fi >&2
echo "$release/packages"
