# shellcheck shell=bash
# What the scripts' tests share. A test is a function, run in a scratch folder.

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

# Runs a command, and leaves what it printed in $screen.
exits() {
  local status=0
  screen=$("${@:2}" 2>&1) || status=$?
  ((status == $1)) || fail "${*:2} gave status $status, not $1:"$'\n'"$screen"
}

same() { [[ $1 == "$2" ]] || fail "got:"$'\n'"$1"$'\n'"expected:"$'\n'"$2"; }
has() { [[ $1 == *"$2"* ]] || fail "\"$2\" is not in:"$'\n'"$1"; }
lacks() { [[ $1 != *"$2"* ]] || fail "\"$2\" is in:"$'\n'"$1"; }
# Takes a condition of jq, and JSON if it is not what $screen has.
holds() { jq -e "$1" >/dev/null <<<"${2:-$screen}" || fail "$1 is not true of:"$'\n'"${2:-$screen}"; }

eventually() {
  local deadline=$((SECONDS + 60))
  until "$@"; do
    ((SECONDS < deadline)) || fail "never true: $*"
    sleep 0.05
  done
}

gone() { ! grep -qs '^State:.[RSD]' "/proc/$1/status"; }

# Writes a script, with its body from standard input.
script() {
  mkdir -p "$(dirname "$1")"
  rm -f "$1"
  { echo '#!/bin/bash' && cat; } >"$1"
  chmod +x "$1"
}

# CTest shows the test as skipped.
skip() {
  echo "SKIPPED: $*"
  exit 77
}
