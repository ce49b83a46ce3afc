# shellcheck shell=bash

_backtrail() {
  # Not COMP_WORDS, which splits K=V and HOST:PORT into three words each.
  local line=${COMP_LINE:0:COMP_POINT} words
  read -ra words <<<"$line"
  [[ $line != *' ' ]] || words+=('')
  mapfile -t COMPREPLY < <("$1" complete -- "${words[@]:1}" 2>/dev/null)
}

complete -o default -F _backtrail backtrail
