#!/bin/sh
# Usage: node.sh [in-unit] STEP [OPTION_OF_PULLCTL_SETUP...]
#
# What pulld-installer does on the node, with the node's own shell and tools. IMAGE is a path into
# the installer's container, and RELEASE names the Helm release. Every step can be repeated after it
# was cut off anywhere.
set -u
umask 022

here=$(dirname "$0")
state=/var/lib/pulld-installer
state_format=1
config_dir=/etc/pulld/config.d
# The settings of all nodes, and after them those of the class.
chart_files="50-chart.yaml 51-chart-class.yaml"
settings=$IMAGE/etc/pulld-installer

fail() {
  printf '%s\n' "$*" >&2
  exit 1
}

# try WHAT COMMAND... shows the command's output, and fails with its errors as one sentence.
try() {
  what=$1
  shift
  { errors=$("$@" 2>&1 >&3); } 3>&1 && return
  errors=$(printf '%s' "$errors" | tr '\n' ' ' | cut -c 1-2000)
  case $errors in
    *[.?]) fail "$what: $errors" ;;
    *) fail "$what: $errors." ;;
  esac
}

is_packaged() { [ -e /usr/bin/pulld ]; }

installed() {
  program=$1
  shift
  if is_packaged; then "/usr/bin/$program" "$@"; else "/opt/pulld/bin/$program" "$@"; fi
}

# Runs the program that the node is going to have. The image's cannot find its own libraries yet.
incoming() {
  if is_packaged; then
    installed "$@"
  else
    program=$IMAGE/opt/pulld/bin/$1
    shift
    loader=$(echo "$IMAGE"/opt/pulld/lib/ld-linux*)
    "$loader" --inhibit-rpath '' --library-path "$IMAGE/opt/pulld/lib" "$program" "$@"
  fi
}

is_image_tree() { (cd "$1" && sha256sum --check --status) <"$here/SHA256SUMS" 2>/dev/null; }

has_image_pulld() { is_packaged || is_image_tree /opt/pulld; }

same_text() { [ "$(cat "$1" 2>/dev/null)" = "$(cat "$2" 2>/dev/null)" ]; }

has_chart_settings() {
  for file in $chart_files; do
    same_text "$config_dir/$file" "$settings/$file" || return
  done
}

# copy_settings FROM TO makes the chart's files in TO the same as in FROM, present or not.
copy_settings() {
  mkdir -p "$2" || return
  for file in $chart_files; do
    if [ -e "$1/$file" ]; then
      cp -L "$1/$file" "$2/.$file" && sync "$2/.$file" && mv "$2/.$file" "$2/$file"
    else
      rm -f "$2/$file"
    fi || return
  done
}

require_known_state() {
  format=$(cat $state/format 2>/dev/null)
  [ "${format:-$state_format}" = $state_format ] ||
    fail "$state is of format $format, which only a later installer reads."
}

# The node's own files count too, but not setup's, which setup is about to write anew.
check_settings() (
  trial=$(mktemp -d -p /run) || exit
  trap 'rm -rf "$trial"' EXIT
  cd "$trial" || exit
  [ ! -d $config_dir ] || try "The node's settings cannot be read" cp -RL $config_dir config.d
  rm -f config.d/10-setup.yaml
  try "The settings cannot be copied" copy_settings "$settings" config.d
  main=/etc/pulld/config.yaml
  [ -e $main ] || main=$IMAGE/opt/pulld/share/pulld/config.yaml
  try "The settings are invalid" incoming pulld --check-config --config "$main" \
    --config-dir config.d >/dev/null
)

# Setup remembers its options. So one that the chart has given and now leaves out is taken back,
# while one that the node had from elsewhere stays.
setup_options() {
  for pair in --tune-runtime:--no-tune-runtime --fetch-in-parts:--no-fetch-in-parts \
    --no-watch-pods:--watch-pods; do
    case " $* " in
      *" ${pair%:*} "* | *" ${pair#*:} "*) ;;
      *) ! grep -qse " ${pair%:*}" $state/last-options || echo "${pair#*:}" ;;
    esac
  done
  echo "$* --restart-kubelet --restart-runtime"
}

# Runs in a mount namespace of its own, where /etc has the chart's settings and is otherwise the
# node's. All of /etc is made anew there, as a new node has no /etc/pulld to mount something on.
step_dry_run() {
  etc=$1
  shift
  mount -n -t tmpfs -o mode=755 tmpfs "$etc" || exit
  for entry in /etc/*; do
    if [ "$entry" = /etc/pulld ]; then
      cp -RLp "$entry" "$etc"
    elif [ -d "$entry" ] && [ ! -L "$entry" ]; then
      mkdir "$etc/${entry#/etc/}" && mount -n --rbind "$entry" "$etc/${entry#/etc/}"
    else
      cp -Pp "$entry" "$etc"
    fi || exit
  done
  copy_settings "$settings" "$etc/${config_dir#/etc/}" && mount -n --rbind "$etc" /etc || exit
  # shellcheck disable=SC2046 # Each option is one word.
  incoming pullctl setup --dry-run $(setup_options "$@")
}

check_setup() (
  etc=$(mktemp -d -p /run) || exit
  trap 'rmdir "$etc"' EXIT
  try "Setup refuses this node" \
    unshare --mount --propagation private sh "$0" dry-run "$etc" "$@" >/dev/null
)

is_writable() {
  folder=$1
  while [ ! -e "$folder" ]; do folder=$(dirname "$folder"); done
  [ -w "$folder" ]
}

step_check() {
  require_known_state
  systemd=$(systemctl --version | sed -n '1s/^systemd \([0-9]*\).*/\1/p')
  [ "${systemd:-0}" -ge 239 ] || fail "pulld needs systemd 239 or later, and this is $systemd."
  for place in /etc/systemd/system $config_dir $state $(is_packaged || echo /opt/pulld); do
    is_writable "$place" || fail "pulld cannot be installed, as $place is read-only."
  done
  case $(incoming pulld --version) in
    "pulld 0.1."*) fail "The node's package is pulld 0.1, and the chart needs 0.2.0 or later." ;;
  esac
  check_settings && check_setup "$@"
}

step_is_clear() { [ "$(cat $state/release 2>/dev/null)" != "$RELEASE" ]; }

step_is_set_up() { [ -e /var/lib/pulld-setup/journal.json ]; }

# The installer's own steps delete setup-options before they undo anything.
step_is_undone() { [ -e $state/setup-options ] && ! step_is_set_up; }

step_is_applied() {
  ! step_is_clear && [ "$(cat $state/setup-options 2>/dev/null)" = "$*" ] &&
    has_chart_settings && has_image_pulld
}

step_doctor() { installed pullctl doctor -o json; }

step_describe() {
  source="the image"
  ! is_packaged || source="the node's package"
  echo "$(installed pulld --version), from $source, serves the kubelet."
}

# Has a running pulld take up its files. Only the few keys that need a restart cause one.
refresh_pulld() {
  case $(step_doctor) in
    *'"fix": "systemctl reload pulld"'*) systemctl reload pulld.service ;;
    *'"fix": "systemctl restart pulld"'*) systemctl restart pulld.service ;;
  esac
}

# The tarball's installer gets a copy, as the container may go at any time. For the build that is
# there already, it only finishes what an earlier run left undone.
install_image_pulld() {
  tree=/opt/pulld
  if ! is_image_tree $tree; then
    tree=$state/incoming
    rm -rf $tree
    try "The image cannot be copied to the node" cp -R "$IMAGE/opt/pulld" $tree
    is_image_tree $tree || fail "The image was not copied whole to the node."
  fi
  try "pulld cannot be installed" sh $tree/install
}

apply() (
  try "The settings cannot be written" copy_settings "$settings" $config_dir
  is_packaged || install_image_pulld
  # shellcheck disable=SC2046 # Each option is one word.
  try "Setup failed" installed pullctl setup $(setup_options "$@")
  try "pulld did not take the settings" refresh_pulld
)

restore_settings() {
  copy_settings $state/previous $config_dir || return
  # After a downgrade the earlier settings may have keys that this pulld does not know.
  if has_image_pulld && ! installed pulld --check-config --config /etc/pulld/config.yaml \
    --config-dir $config_dir >/dev/null; then
    copy_settings "$settings" $config_dir
  fi
  refresh_pulld
}

record() { printf '%s\n' "$2" >$state/new && sync $state/new && mv $state/new "$state/$1"; }

step_install() {
  mkdir -p $state || exit
  if [ ! -e $state/release ] && [ -e /opt/pulld/uninstall ]; then
    record had-tarball yes || exit
  fi
  record format $state_format && record release "$RELEASE" || exit
  # A run that was cut off has saved them already, and may have replaced them since.
  if [ ! -d $state/previous ]; then
    copy_settings $config_dir $state/previous.new && mv $state/previous.new $state/previous || exit
  fi
  rm -f $state/setup-options $state/gave-up-*
  if apply "$@"; then
    rm -rf $state/previous $state/incoming
    record last-options "$*" && record setup-options "$*"
  else
    restore_settings >/dev/null 2>&1
    rm -rf $state/previous $state/incoming
    exit 1
  fi
}

answers() { installed pullctl config >/dev/null; }

step_needs_rescue() {
  step_is_set_up && [ "$(systemctl is-system-running)" != stopping ] && ! answers
}

step_rescue() {
  systemctl start pulld.socket pulld.service
  answers && return
  rm -f $state/setup-options
  try "pulld is down, and the kubelet cannot be taken off it" \
    installed pullctl setup --undo --restart-kubelet --restart-runtime
  fail "pulld was down and did not start, so the kubelet now pulls without it." \
    "On the node, journalctl -u pulld says why."
}

step_remove() {
  require_known_state
  rm -f $state/setup-options
  if is_packaged || [ -e /opt/pulld/uninstall ]; then
    try "Setup cannot be undone" installed pullctl setup --undo --restart-kubelet --restart-runtime
  fi
  try "The settings cannot be removed" copy_settings /nonexistent $config_dir
  if is_packaged || [ -e $state/had-tarball ]; then
    try "pulld did not take the node's own settings" refresh_pulld
  else
    if same_text /etc/pulld/config.yaml /opt/pulld/share/pulld/config.yaml; then
      touch $state/stock-config
    fi
    [ ! -e /opt/pulld/uninstall ] || try "pulld cannot be removed" sh /opt/pulld/uninstall
    rm -rf /opt/pulld.new /opt/pulld.old
    [ ! -e $state/stock-config ] || rm -f /etc/pulld/config.yaml
    rmdir $config_dir /etc/pulld 2>/dev/null
  fi
  rm -f $state/release
  rm -rf $state
}

# Each service that runs and that a step can restart, with systemd's id for its present run.
running_services() {
  for service in pulld kubelet containerd crio k3s k3s-agent rke2-server rke2-agent; do
    systemctl is-active --quiet $service.service || continue
    echo "$service $(systemctl show --property=InvocationID $service.service)"
  done
}

# Leaves its outcome in files, since the pod that started it may be gone. A pod repeats a step that
# failed, unless that restarted something: a node must not be restarted over and over.
step_in_unit() {
  settings=$here/settings
  before=$(running_services)
  if (run_step "$@") >"$here/log" 2>"$here/errors"; then
    touch "$here/succeeded"
  else
    tail -n 1 "$here/errors" >"$here/cause"
    if [ "$1" = rescue ] || printf '%s' "$before" | grep -qvxF "$(running_services)"; then
      mkdir -p $state && record "gave-up-$POD_UID" "$(cat "$here/cause")"
    fi
  fi
  cat "$here/errors" >>"$here/log"
  cat "$here/log"
}

run_step() {
  step=step_$(echo "$1" | tr - _)
  shift
  "$step" "$@"
}

run_step "$@"
