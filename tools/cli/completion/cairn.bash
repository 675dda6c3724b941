# shellcheck shell=bash
# Completion for cairn and cairn-mpi. Verbs, operands and options come from the program's own help.

_cairn_versions() { # PROGRAM STORE
  printf '%s\n' latest clean
  "$1" log "$2" --all --limit 100 --json 2>/dev/null | sed -n \
    -e 's/^    "version": \([0-9]*\),$/@\1/p' \
    -e '/^    "tags": \[$/,/^    \]/s/^      "\([^"\\]*\)",\{0,1\}$/\1/p'
}

# Not `compgen -W`, which would expand the words, and tags come from a file.
_cairn_offer() { # PREFIX, and a word a line on standard input
  local word
  while IFS= read -r word; do
    if [[ $word == "$1"* && $word != *[^[:alnum:]@._+-]* ]]; then COMPREPLY+=("$word"); fi
  done
}

_cairn_placeholder() { # HELP OPTION
  local pattern=$'\n'"  (-., )?$2(, --[a-z-]+)? ([A-Z][^ ]*)"
  [[ $2 =~ ^-[a-z-]+$ && $1 =~ $pattern ]] && printf '%s' "${BASH_REMATCH[3]}"
}

_cairn() {
  local program=$1 current=$2 help wanted='' word i
  local -a given=() usage=()
  COMPREPLY=()
  if ((COMP_CWORD == 1)) || [[ ${COMP_WORDS[1]} == help ]]; then
    _cairn_offer "$current" < <("$program" --help | sed -n '/^Verbs:/,/^$/s/^  \([a-z]*\) .*/\1/p'
      printf '%s\n' --help --version)
    return
  fi
  help=$("$program" help "${COMP_WORDS[1]}" 2>/dev/null) || return
  for ((i = 2; i < COMP_CWORD; i++)); do
    word=${COMP_WORDS[i]}
    if [[ $word == [=:] ]]; then # Bash splits words at these.
      wanted=${wanted:-TEXT}
    elif [[ $wanted ]]; then
      wanted=''
    elif [[ $word == -* ]]; then
      wanted=$(_cairn_placeholder "$help" "$word")
    else
      given+=("$word")
    fi
  done
  if [[ ! $wanted && $current == -* ]]; then
    _cairn_offer "$current" < <(sed -n 's/^  \(-., \)\{0,1\}\(--[a-z-]*\).*/\2/p' <<<"$help")
    return
  fi
  read -ra usage <<<"$help"
  case ${wanted:-${usage[3 + ${#given[@]}]-}} in
  STORE | DIRECTORY) compopt -o dirnames 2>/dev/null ;;
  FILE) compopt -o default 2>/dev/null ;;
  *VERSION*) _cairn_offer "$current" < <(_cairn_versions "$program" "${given[0]/#\~/$HOME}") ;;
  esac
  return 0
}

complete -F _cairn cairn cairn-mpi
