# shellcheck shell=bash
# bash completion for datctl(1)

# The first column of a list.
_datctl_ids() {
  "${COMP_WORDS[0]}" --local --timeout 1 "$1" 2>/dev/null | sed -n '2,$s/ .*//p'
}

_datctl() {
  local commands="why processes adapters listeners requests endpoints closed show watch top disconnect reject
    log-level fabric doctor selftest keygen run"
  local global="--json --server --ssh --local --timeout --wait-for-ready --tls-ca --tls-cert --tls-key
    --tls-server-name --config --server-port --help"
  local filters="--pid --program --adapter --transport --id --job --rank" stalled="--stalled --threshold"
  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} command='' word known words=''
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    for known in $commands; do
      [[ -z $command && $word == "$known" ]] && command=$word
    done
    if [[ $word == -- ]]; then
      [[ $previous == -- ]] && mapfile -t COMPREPLY < <(compgen -c -- "$current")
      compopt -o default
      return
    fi
  done

  case $previous in
    --config | --tls-ca | --tls-cert | --tls-key) compopt -o default ;;
    --transport) words="verbs shm tcp udp soft" ;;
    --adapter) words="redat-auto redat-shm redat-tcp redat-soft" ;;
    --state) words="unconnected reserved active-connection-pending passive-connection-pending
      tentative-connection-pending completion-pending connected disconnect-pending disconnected
      unconfigured-unconnected unconfigured-reserved unconfigured-passive unconfigured-tentative" ;;
    --port | --pkey | --peer | --qualifier | --server-port | --job | --rank | --threshold | --since) ;;
    --ssh) words=$(compgen -A hostname) ;;
    --server | --timeout | --tls-server-name | --pid | --program | --id | --address | --count | --interval | --rows) ;;
    *)
      case $command:$current in
        :*) words="$commands $global --version" ;;
        why:*) words="--job --threshold $global" ;;
        processes:*) words="$filters $stalled $global" ;;
        adapters:*) words="$filters $global" ;;
        listeners:*) words="$filters --address $global" ;;
        requests:*) words="$filters $stalled --address $global" ;;
        endpoints:*) words="$filters $stalled --address --state --wide $global" ;;
        closed:*) words="$filters --address --failed --since $global" ;;
        watch:*) words="$filters --address --count $global" ;;
        top:*) words="$filters --address --count --interval --rows $global" ;;
        fabric:-*)
          case " ${COMP_WORDS[*]:1:COMP_CWORD-1} " in
            *" path "*) words="--port --pkey $global" ;;
            *" ports "* | *" nodes "*) words="--port $global" ;;
            *) words=$global ;;
          esac
          ;;
        fabric:*) [[ $previous == fabric ]] && words="ports path nodes" ;;
        run:*) words="--adapter --preload --help --" ;;
        keygen:-*) words=--help ;;
        keygen:*) compopt -o default ;;
        doctor:-*) words="--all --json --timeout --help" ;;
        selftest:-*) words="--peer --serve --qualifier --json --help" ;;
        *:-*) words=$global ;;
        show:* | disconnect:*) words=$(_datctl_ids endpoints) ;;
        reject:*) words=$(_datctl_ids requests) ;;
        log-level:*)
          words="off error warning info debug"
          [[ $previous == log-level ]] && words=$(_datctl_ids processes)
          ;;
      esac
      ;;
  esac
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}
complete -F _datctl datctl
