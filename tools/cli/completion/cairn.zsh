#compdef cairn cairn-mpi
# Verbs and options come from the program's own help.

local program=$words[1] line
local -a found match mbegin mend
if (( CURRENT == 2 )); then
  for line in ${(f)"$($program --help | sed -n '/^Verbs:/,/^$/p')"}; do
    [[ $line =~ '^  ([a-z]+) +(.*)' ]] && found+=("$match[1]:$match[2]")
  done
  _describe verb found
elif [[ $PREFIX == -* ]]; then
  for line in ${(f)"$($program help $words[2] 2>/dev/null)"}; do
    [[ $line =~ '^  (-., )?(--[a-z-]+) [^ ]* +(.*)' ]] && found+=("$match[2]:$match[3]")
  done
  _describe option found
else
  _files
fi
