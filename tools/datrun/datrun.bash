# shellcheck shell=bash
# Bash completion for datrun(1).
_datrun() {
  local current=${COMP_WORDS[COMP_CWORD]} word=1 option
  local valued='-n --ranks --grace --hosts --hostfile --index --token-file -k --fanout -P --adapter --port
    --join-timeout -np --bind-to --rsh'
  COMPREPLY=()
  # Find the program: the first word that is neither an option nor an option's value.
  while ((word < COMP_CWORD)) && [[ ${COMP_WORDS[word]} == -* ]]; do
    option=${COMP_WORDS[word++]}
    [[ " $valued " == *[[:space:]]"$option"[[:space:]]* ]] || continue
    # Bash makes words of their own of the = and : in --hosts=a:4,b:4.
    while [[ ${COMP_WORDS[word]} == [=:] || ${COMP_WORDS[word + 1]} == : ]]; do ((word++)); done
    ((word++))
  done

  if ((word > COMP_CWORD)); then
    case $option in
      --hostfile | --token-file) compopt -o default ;;
      --bind-to) mapfile -t COMPREPLY < <(compgen -W 'core none' -- "$current") ;;
      --rsh) mapfile -t COMPREPLY < <(compgen -c -- "$current") ;;
      --hosts) mapfile -t COMPREPLY < <(compgen -A hostname -- "$current") ;;
    esac
  elif ((word < COMP_CWORD)); then
    if declare -F _command_offset >/dev/null; then _command_offset "$word"; else compopt -o default; fi
  elif [[ $current == -* ]]; then
    mapfile -t COMPREPLY < <(compgen -W "$valued -l --label --no-encrypt -h --help --version" -- "$current")
  else
    compopt -o filenames
    mapfile -t COMPREPLY < <(compgen -c -- "$current")
  fi
}
complete -F _datrun datrun
