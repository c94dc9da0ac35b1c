# Bash completion for datperf. The options come from the program's own help.
# shellcheck shell=bash
_datperf() {
  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
  local tests='latency bandwidth rate connect memory register mesh pairs' test=() word words
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    if ((${#test[@]} == 0)) && [[ " $tests " == *" $word "* ]]; then test=("$word"); fi
  done
  case $previous in
    -h | --host)
      mapfile -t COMPREPLY < <(compgen -A hostname -- "$current")
      return
      ;;
    --html)
      compopt -o default 2>/dev/null
      COMPREPLY=()
      return
      ;;
    -P | --adapter) words='redat-shm redat-tcp redat-soft' ;;
    -o | --operation) words='send write read fetch-add compare-swap' ;;
    --wait) if [[ ${test[*]} == connect || ${test[*]} == pairs ]]; then words='poll block'; else words='poll block memory'; fi ;;
    *)
      words=$("${COMP_WORDS[0]}" "${test[@]}" --help 2>/dev/null | sed -nE 's/^  (-.,)?(--[a-z-]+).*/\2/p')
      ((${#test[@]})) || words+=" $tests"
      ;;
  esac
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}
complete -F _datperf datperf
