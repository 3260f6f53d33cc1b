# shellcheck shell=bash disable=SC2154 # ci/nightly sets the variables
# Part of ci/nightly: turns the jobs' folders into the history, the summary and the report.

# A job that never started or was cut off leaves no failure, so this writes one for it.
mark_lost_jobs() {
  local leg=$1 count=${shards_of[$1]} index dir
  local dirs=("$out/legs/$leg"/*-of-*)
  if [[ -d ${dirs[0]} ]]; then count=${dirs[0]##*-of-}; fi
  for ((index = 1; index <= count; index++)); do
    dir=$out/legs/$leg/$index-of-$count
    mkdir -p "$dir/results"
    if [[ -f $dir/finished ]]; then
      [[ $(<"$dir/finished") == "$run" ]] || die "$dir belongs to a run other than $run"
    else
      printf '%s\n' "The job was lost: shard $index/$count did not finish." \
        "Process completed with exit code 1." >"$dir/lost.log"
    fi
  done
}

# Prints the logs of a leg's steps that failed or did not finish. The others are not triaged, since
# a step that passed may well have printed a sanitizer's report, or the failure of a download that
# it did not need.
failed_logs() {
  local log
  for log in "$out/legs/$1"/*/*.log; do
    [[ $(tail -n 1 "$log" | tr -d '\0') == 'Process completed with exit code 0.' ]] || echo "$log"
  done
}

# Takes the command to use. Returns 0 for green, 1 for red, and 2 if that command could not tell.
triage_with() {
  local leg logs status verdict=0
  local triage=("$1" triage --history "$state/history.db" --run "$run" --known ci/known-failures.yaml)
  for leg in "${legs[@]}"; do
    mapfile -t logs < <(failed_logs "$leg")
    local inputs=("${logs[@]}")
    # Triage needs some input, and a leg may pass with no results.
    if ((${#logs[@]})); then inputs+=(--failed); else inputs+=("$out/legs/$leg"/*/finished); fi
    mapfile -t -O "${#inputs[@]}" inputs < <(find "$out/legs/$leg"/*/results -type f | sort -V)
    status=0
    "${triage[@]}" --commit "$commit" --leg "$leg" --reproduce "ci/nightly $leg" \
      "${inputs[@]}" >/dev/null || status=$?
    [[ $status == [013] ]] || return 2
    ((status != 1)) || verdict=1
  done
  "${triage[@]}" >"$out/summary.md" || [[ $? == [13] ]] || return 2
  "${triage[@]}" --json >"$out/failures.json" || [[ $? == [13] ]] || return 2
  # Status 3 also stands for an inconclusive seed, and for a leg that was not asked for tonight.
  jq -e 'all(.legs[]; (.name | IN($ARGS.positional[]) | not) or (.outcome | IN("partial", "absent") | not))' \
    --args "${legs[@]}" <"$out/failures.json" >/dev/null || verdict=1
  return "$verdict"
}

# Prints the scenario file, "explore" or "explore-lockstep", and the seed of each open failure
# that a seed repeats. The next night's campaigns run them again.
open_seeds() {
  jq -r '[.failures[] | select(.status != "fixed").reproduce
    | capture(" run (?<file>scenarios/[\\w./-]+) --seed (?<seed>\\d+)$"),
      capture(" (?<file>explore) --seed (?<seed>\\d+) --runs 1( --timeout \\S+)?$"),
      (capture(" explore --seed (?<seed>\\d+) --runs 1 --mode lockstep( --timeout \\S+)?$") | .file = "explore-lockstep")
    | "\(.file) \(.seed)"]
    | unique[:200][]' "$out/failures.json"
}

# A night on which no campaign or benchmark ran has no report.
report_with() {
  local results status=0
  mapfile -t results < <(find "${legs[@]/#/$out/legs/}" -name results.json -size +0 | sort -V)
  ((${#results[@]})) || return 0
  "$1" report "${results[@]}" --history "$state/history.db" --out "$out/report" >&2 || status=$?
  [[ $status == [013] ]]
}

summary_without_triage() {
  local leg logs
  echo "## Nightly \`$run\`: not triaged"
  echo
  echo "No \`moonquake\` command, of this night or an earlier one, could triage it."
  echo "The reason is in \`conclude.log\`."
  echo
  for leg in "${legs[@]}"; do
    logs=$(failed_logs "$leg" | sed 's,.*/,,' | sort -u | xargs)
    echo "- \`$leg\`: ${logs:+see }${logs:-passed}"
  done
}

# Adds an error to the summary, and makes `conclude` fail.
report_error() {
  printf '\n%s\n' "**$1** See \`conclude.log\`." >>"$out/summary.md"
  verdict=1
}

some_leg_builds() {
  local leg
  for leg in "${legs[@]}"; do
    [[ ,${steps_of[$leg]} =~ ,\ *build\ *(,|$) ]] && return
  done
}

build_the_command() {
  cmake --preset release && cmake --build --preset release --target moonquake
}

# The command that triages is the product under test, so it may itself be broken. Each leg's command
# is tried in turn, and then the one that was kept from the last night that had one.
conclude() {
  local leg command commands=() verdict=2 command_failed=0 commit
  commit=$(git describe --always --dirty --abbrev=40 --exclude='*' 2>/dev/null) || commit=unknown
  mkdir -p "$out" "$state"
  for leg in "${legs[@]}"; do
    mark_lost_jobs "$leg"
    commands+=("$out/legs/$leg"/*/moonquake)
  done
  rm -rf "$out/report" "$out/summary.md" "$out/failures.json" "$out/history.db"

  # This installs the command's shared libraries. If it fails, they may be present anyway.
  ci/install build >"$out/conclude.log" 2>&1 || true
  if ! some_leg_builds && build_the_command >>"$out/conclude.log" 2>&1; then
    commands+=(build/release/bin/moonquake)
  fi
  local -x LLVM_PROFILE_FILE=/dev/null
  for command in "${commands[@]}" "$state/moonquake"; do
    [[ -f $command ]] || continue
    # An uploaded artifact loses its file mode.
    chmod +x "$command"
    echo "Triage with $command" >>"$out/conclude.log"
    verdict=0
    triage_with "$command" 2>>"$out/conclude.log" || verdict=$?
    ((verdict == 2)) || break
    command_failed=1
  done

  if ((verdict == 2)); then
    echo "No command is left to try." >>"$out/conclude.log"
    rm -f "$out/failures.json"
    summary_without_triage >"$out/summary.md"
  else
    ((!command_failed)) || report_error "A command of this night could not triage it."
    report_with "$command" 2>>"$out/conclude.log" || report_error "The report could not be made."
    [[ $command -ef $state/moonquake ]] || cp --remove-destination "$command" "$state/moonquake"
    open_seeds >"$state/open-seeds"
    cp "$state/history.db" "$out/history.db"
  fi

  cat "$out/summary.md"
  log_line "the logs, summary.md and report/index.html are in $out"
  ((verdict == 0))
}
