# shellcheck shell=bash
# Sourced by the other scripts. Moves to the top of the checkout, and puts the tools that
# install-deps unpacked on PATH, behind those that the machine has itself.
set -euo pipefail

cd -P "$(dirname "${BASH_SOURCE[0]}")/.." || exit
cache="${XDG_CACHE_HOME:-$HOME/.cache}/pulld"
export PATH="$cache/first:$PATH:/usr/sbin:/sbin:$cache/bin"
export CMAKE_BUILD_PARALLEL_LEVEL="${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }

die() {
  say "$@"
  exit 1
}

# Prints the comment at the top of the calling script, if one of its arguments asks for that.
offer_help() {
  [[ " $* " == *" --help "* || " $* " == *" -h "* ]] || return 0
  sed -n '/^# shellcheck /q; 2,/^[^#]/s/^# \?//p' "scripts/${0##*/}"
  exit 0
}

# configure FOLDER [CMAKE_OPTION...] is quiet unless it fails.
configure() {
  cmake -S . -B "$1" -G Ninja -DPULLD_WERROR=ON --log-level=WARNING "${@:2}" >/dev/null
}

# test_programs FOLDER [CTEST_OPTION...] prints the build targets behind the tests selected.
test_programs() {
  ctest --test-dir "$1" -N "${@:2}" 2>/dev/null | sed -n 's/^ *Test *#[0-9]*: \(.*\)/\1_test/p' |
    grep -Fx -f <(ninja -C "$1" -t targets all | cut -d: -f1) || true
}

# run_tests FOLDER [CTEST_OPTION...] ends with what the tests left out, then ctest's summary.
run_tests() {
  local log="$1/ctest.log" summary='/^[0-9]*% tests passed/,$' status=0
  ctest --test-dir "$1" --output-on-failure --no-tests=error -j "$(nproc)" "${@:2}" 2>&1 |
    tee "$log" | sed -u "${summary}d" || status=$?
  # ctest keeps the output of a passing test to itself.
  grep -ao 'LEFT OUT:.*' "$1/Testing/Temporary/LastTest.log" | sort -u || true
  sed -n "${summary}p" "$log"
  return "$status"
}

# The sanitizers of Debian 12 can crash at start under the wider address randomisation of newer
# kernels, so this starts the calling script again without it. Pass it the script's arguments.
allow_sanitizers() {
  [[ -z ${PULLD_FIXED_ADDRESSES:-} ]] && setarch -R true 2>/dev/null || return 0
  PULLD_FIXED_ADDRESSES=1 exec setarch -R "scripts/${0##*/}" "$@"
}

# No test may be left out, and clones in different places share the compiler cache.
act_as_ci() {
  export CI=true CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=true
}

# run_steps COMMAND... runs every one, so that one run shows all that is wrong.
run_steps() {
  local step words started result report=() status=0
  for step in "$@"; do
    echo "=== $step"
    read -ra words <<<"$step"
    started=$SECONDS result=passed
    "${words[@]}" || result=FAILED status=1
    report+=("$step $result in $((SECONDS - started)) s")
  done
  printf '%s\n' "${report[@]}"
  return "$status"
}
