# shellcheck shell=bash
# The helpers that the scripts' tests share. A test is a function, which runs in a scratch folder.

# shellcheck disable=SC2034 # not every test needs it
ci=$(cd -P "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
# A job may end between the listing and the signal.
trap 'jobs -p | xargs -r kill 2>/dev/null || true; rm -rf "$scratch"' EXIT
cd "$scratch" || exit

fail() {
  echo "$0:${BASH_LINENO[1]}: Failure"$'\n'"$*" >&2
  exit 1
}

# Takes an exit status and a command. Asserts that the command exits with that status, and leaves
# what it printed in $output.
exits() {
  local status=0
  output=$("${@:2}" 2>&1) || status=$?
  ((status == $1)) || fail "${*:2} gave status $status, not $1:"$'\n'"$output"
}

# These three assert that the first text equals, contains or does not contain the second.
same() { [[ $1 == "$2" ]] || fail "got:"$'\n'"$1"$'\n'"expected:"$'\n'"$2"; }
has() { [[ $1 == *"$2"* ]] || fail "\"$2\" is not in:"$'\n'"$1"; }
lacks() { [[ $1 != *"$2"* ]] || fail "\"$2\" is in:"$'\n'"$1"; }
# Asserts a jq condition on the given JSON, or by default on $output.
assert_jq() { jq -e "$1" >/dev/null <<<"${2:-$output}" || fail "$1 is not true of:"$'\n'"${2:-$output}"; }

# Retries a command until it succeeds, and fails the test after 60 s.
eventually() {
  local deadline=$((SECONDS + 60))
  until "$@"; do
    ((SECONDS < deadline)) || fail "never true: $*"
    sleep 0.05
  done
}

has_exited() { ! grep -qs '^State:.[RSD]' "/proc/$1/status"; }

# Writes a script, with its body from standard input.
write_script() {
  mkdir -p "$(dirname "$1")"
  rm -f "$1"
  { echo '#!/bin/bash' && cat; } >"$1"
  chmod +x "$1"
}

# Ends the test with the status that CTest shows as skipped.
skip() {
  echo "SKIPPED: $*"
  exit 77
}
