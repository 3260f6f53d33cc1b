# shellcheck shell=bash
# Part of ci/nightly: the table of legs.

declare -A preset_of shards_of steps_of
legs=()

read_table() {
  local name preset shards steps number=0
  while read -r name preset shards steps; do
    number=$((number + 1))
    [[ -n $name && $name != \#* ]] || continue
    [[ $name =~ ^[a-z][a-z0-9-]*$ && $preset =~ ^[a-z0-9-]+$ && $shards =~ ^[1-9][0-9]?$ &&
      $steps =~ ^[^,]+(,\ *[^,\ ][^,]*)*$ ]] ||
      die "$1:$number: expected a name, a preset, a count of shards, and steps with commas between"
    [[ -z ${preset_of[$name]:-} ]] || die "$1:$number: there is already a leg \"$name\""
    preset_of[$name]=$preset shards_of[$name]=$shards steps_of[$name]=$steps
    legs+=("$name")
  done < <(sed -e '1s/^\xEF\xBB\xBF//' -e 's/\r$//' -e "\$a\\" "$1")
  ((${#legs[@]})) || die "$1 has no legs"
}

# Narrows `legs` to those named, if any are.
choose_legs() {
  local name kept=()
  for name in "$@"; do
    [[ -n $name && -n ${preset_of[$name]:-} ]] ||
      die "unknown leg \"$name\"; the legs are: ${legs[*]}"
    [[ " ${kept[*]} " == *" $name "* ]] || kept+=("$name")
  done
  if (($#)); then legs=("${kept[@]}"); fi
}

# Prints the jobs as a GitHub job matrix. The table's names need no escaping.
print_plan() {
  local leg index jobs=()
  for leg in "${legs[@]}"; do
    for ((index = 1; index <= ${shards_of[$leg]}; index++)); do
      jobs+=("{\"leg\":\"$leg\",\"shard\":$index,\"shards\":${shards_of[$leg]}}")
    done
  done
  local IFS=,
  echo "{\"include\":[${jobs[*]}]}"
}
