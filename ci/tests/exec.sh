# shellcheck shell=bash
# What the tests of `moonquake exec` share. They are called with NAME MOONQUAKE [SANITIZER].
#
# Verbs programs listen on every address, so each test has a network namespace of its own. They run
# as an ordinary user: under root, as nobody.
# shellcheck disable=SC2034 # not every test needs each variable
PATH=$PATH:/usr/sbin:/sbin

if [[ -z ${EXEC_TEST_NETWORK:-} && -z ${SOFTROCE:-} ]]; then
  in_netns=(unshare --net)
  ((EUID == 0)) || in_netns+=(--map-current-user --keep-caps)
  if "${in_netns[@]}" ip link set lo up 2>/dev/null; then
    EXEC_TEST_NETWORK=own exec "${in_netns[@]}" "$0" "$@"
  fi
fi
built=$(realpath "$2")
sanitizer=${3:-}
# shellcheck source=ci/tests/common.sh
source "$(dirname "$0")/common.sh"
[[ -z ${EXEC_TEST_NETWORK:-} ]] || ip link set lo up

require_program() { hash "$@" 2>/dev/null || skip "needs $*; run ci/install verbs"; }

# Installs a copy of the command, since the build may be in a folder that only root can read.
install_in() {
  mkdir -p "$1/bin" "$1/lib/moonquake"
  for file in bin/moonquake lib/moonquake/libmoonquake_{verbs,lockstep}.so; do
    [[ -e ${built%/bin/*}/$file ]] || continue
    ln "${built%/bin/*}/$file" "$1/$file" 2>/dev/null || cp "${built%/bin/*}/$file" "$1/$file"
  done
}

require_program setpriv
as_user=(setpriv --inh-caps=-all --ambient-caps=-all)
moonquake=$built
if ((EUID == 0)) && [[ -z ${SOFTROCE:-} ]]; then
  as_user+=(--reuid=65534 --regid=65534 --clear-groups)
  chmod 777 .
  install_in prefix
  moonquake=$PWD/prefix/bin/moonquake
fi
exec=("${as_user[@]}" "$moonquake" exec)
with_timeout=(timeout --kill-after=5 120)

write_faults() { echo "$*" >faults.yaml; }
listening() { grep -q ' 0A ' /proc/net/tcp /proc/net/tcp6; }

matches() { [[ $1 =~ $2 ]] || fail "nothing like \"$2\" is in:"$'\n'"$1"; }

# Takes the prefix of an installed program, and prints it. If it lies in a folder that only root can
# read, this prints the path of a copy.
readable_prefix() {
  if "${as_user[@]}" test -x "$1"; then
    echo "$1"
  else
    { cp -alT "$1/" copy 2>/dev/null || cp -aT --remove-destination "$1/" copy; } && echo "$PWD/copy"
  fi
}

# Leaves in $conda a prefix with conda-forge's UCX and rdma-core.
conda=${MOONQUAKE_TEST_UCX:-${XDG_CACHE_HOME:-$HOME/.cache}/moonquake/ucx}
require_conda() {
  [[ -n ${MOONQUAKE_TEST_UCX:-} || -d $conda ]] ||
    skip "needs conda-forge's UCX: set MOONQUAKE_TEST_UCX, or run ci/ucx where there is micromamba"
  conda=$(readable_prefix "$conda")
}
