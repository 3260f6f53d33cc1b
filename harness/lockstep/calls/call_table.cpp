#include "harness/lockstep/calls/call_table.h"

#include "harness/lockstep/scheduler/scheduler.h"

namespace moonquake::lockstep {
namespace {

constexpr Nanos kCallTime = 200;

constexpr auto kCallNames = [] {
  std::array<std::string_view, 1024> names{};
#include "syscall_names.inc"
  return names;
}();

}  // namespace

std::string_view nameOfCall(long number) {
  return number >= 0 && number < std::ssize(kCallNames) ? kCallNames[number] : "";
}

long passThrough() {
  const Call& call = *currentThread().call;
  const auto& [a, b, c, d, e, f] = call.args;
  return lockstepSyscall(call.number, a, b, c, d, e, f);
}

void observeCall() {
  Call& call = *currentThread().call;
  call.observed = true;
  spend(kCallTime);
  switchPoint(siteBefore(call));
}

}  // namespace moonquake::lockstep
