# Bash completion for pullctl.
# shellcheck shell=bash

_pullctl_flags() {
  case $1 in
    "") echo --version ;;
    status) echo --watch --pod ;;
    history) echo --pod --image --since --until --last ;;
    report) echo --since --until ;;
    pull) echo --priority --namespace --docker-config --username --password-stdin --for-all-pods ;;
    cancel) echo --pod ;;
    pause) echo --for ;;
    doctor) echo --root --flavour ;;
    setup)
      echo --root --flavour --mode --metrics-address --lift-download-limit --tune-runtime \
        --no-tune-runtime --fetch-in-parts --no-fetch-in-parts --watch-pods --no-watch-pods \
        --restart-kubelet --restart-runtime --dry-run --undo --refresh
      ;;
  esac
  echo --endpoint --output --help
}

_pullctl() {
  local commands="status history report warm config version pull cancel pause resume setup doctor completion help"
  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
  local command="" word choices=""
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    if [[ -z $command && " $commands " == *" $word "* ]]; then command=$word; fi
  done

  case $previous in
    --docker-config | --root | --endpoint)
      compopt -o default
      return
      ;;
    -o | --output) choices="table json" ;;
    --priority) choices="critical normal background" ;;
    --mode) choices="auto serial parallel observe" ;;
    --flavour) choices=$("$1" setup --help | sed -n '/--flavour/{s/.*{//;s/}.*//;s/,/ /gp}') ;;
    --for) choices="1m 10m 1h" ;;
    --since | --until) choices="1h 12h 7d today yesterday" ;;
    -n | --namespace | -u | --username | --pod | --image | --last | --metrics-address) ;;
    *)
      if [[ $current == -* ]]; then
        choices=$(_pullctl_flags "$command")
      elif [[ -z $command || $command == help ]]; then
        choices=$commands
      elif [[ $command == completion ]]; then
        choices=bash
      elif [[ $command == cancel ]]; then
        # Ids only: compgen expands its words, and image names are other people's text.
        choices=$("$1" status 2>/dev/null | grep -oE '^[0-9]+')
      fi
      ;;
  esac
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$current")
}

complete -F _pullctl pullctl
