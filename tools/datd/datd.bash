# shellcheck shell=bash
# bash completion for datd(1)
_datd() {
  local current=${COMP_WORDS[COMP_CWORD]}
  case ${COMP_WORDS[COMP_CWORD - 1]} in
    --tls-cert | --tls-key | --tls-ca | --host-socket) compopt -o default ;;
    --listen | --metrics | --history-size | --allow-actions-from) ;;
    *)
      mapfile -t COMPREPLY < <(compgen -W "--listen --tls-cert --tls-key --tls-ca --allow-tcp-actions --metrics
        --host-socket --allow-actions-from --metrics-totals-only --history-size --help --version" -- "$current")
      ;;
  esac
}
complete -F _datd datd
