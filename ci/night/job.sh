# shellcheck shell=bash disable=SC2154 # ci/nightly sets the variables
# Part of ci/nightly: one shard of one leg. It leaves, in OUT/legs/LEG/I-of-N:
#
#   STEP.log    what the step printed, and last a line with its exit status
#   results/    what triage should read, whether or not a step failed
#   moonquake   the command, if it was built, for --conclude to use
#   finished    the run's ID, written last

# `timeout` gives a step its own process group, so that it can kill everything that the step
# started. Ctrl-C then does not reach the step, so signals are forwarded.
with_timeout() {
  local signal
  timeout --verbose --kill-after 30 $((limit_seconds + campaign_seconds)) "$@" </dev/null &
  for signal in INT TERM HUP; do
    # shellcheck disable=SC2064 # the values are expanded now, on purpose
    trap "kill $! 2>/dev/null; wait; trap - $signal; kill -$signal $$" "$signal"
  done
  local status=0
  wait $! || status=$?
  trap - INT TERM HUP
  return "$status"
}

# Takes the step's command line. Its output goes only to the log.
run_step() {
  local name=${1##*/} start=$SECONDS status=0
  local log=$JOB_DIR/$name.log
  while [[ -e $log ]]; do log=${log%.log}-again.log; done

  if [[ $1 == install ]]; then
    # sudo may need the terminal, and apt has time limits of its own.
    ci/install "${@:2}" >"$log" 2>&1 || status=$?
  elif [[ -f ci/night/steps/$1 ]]; then
    with_timeout "ci/night/steps/$1" "${@:2}" >"$log" 2>&1 || status=$?
  else
    with_timeout "$@" >"$log" 2>&1 || status=$?
  fi
  printf '\nProcess completed with exit code %s.\n' "$status" >>"$log"

  if ((status == 0)); then
    log_line "$LEG: $name passed in $((SECONDS - start)) s"
  else
    log_line "$LEG: $name FAILED in $((SECONDS - start)) s; see $log"
  fi
  return "$status"
}

# Takes a leg and I/N. Fails if a step did.
run_job() {
  local -x LEG=$1 PRESET=${preset_of[$1]} SHARD=$2 RUN=$run CAMPAIGN_SECONDS=$campaign_seconds
  local -x JOB_DIR=$out/legs/$1/${2/\//-of-} OPEN_SEEDS=$state/open-seeds
  local steps step words failed=0
  rm -rf "$JOB_DIR"
  mkdir -p "$JOB_DIR/results" || return

  IFS=, read -r -a steps <<<"${steps_of[$LEG]}"
  for step in "${steps[@]}"; do
    read -r -a words <<<"$step"
    run_step "${words[@]}" && continue
    failed=1
    # The remaining steps would run stale programs, or none.
    if [[ ${words[0]} == install || ${words[0]} == build ]]; then break; fi
  done
  echo "$run" >"$JOB_DIR/finished"
  return "$failed"
}
