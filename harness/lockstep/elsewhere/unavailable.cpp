// What is built instead of the scheduler on other processors than x86-64.
#include <stdexcept>

#include "harness/lockstep/lockstep.h"

namespace moonquake::lockstep {

struct Session::Impl {};

std::string whyUnavailable() { return "lockstep needs an x86-64 processor"; }

Session::Session(const Options& /*options*/) { throw std::runtime_error(whyUnavailable()); }
Session::~Session() = default;
Outcome Session::outcome() const { return {}; }

bool active() { return false; }
void reseed(std::uint64_t /*stream*/) {}
void printStacks(pid_t /*process*/) {}
void redirectImports() {}
Unobserved::Unobserved() = default;
Unobserved::~Unobserved() = default;

}  // namespace moonquake::lockstep
