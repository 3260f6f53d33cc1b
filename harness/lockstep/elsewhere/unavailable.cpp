// What is built instead of the scheduler on other processors than x86-64.
#include <stdexcept>

#include "harness/lockstep/hosts.h"
#include "harness/lockstep/lockstep.h"

namespace moonquake::lockstep {

struct Session::Impl {};

std::string whyUnavailable() { return "lockstep needs an x86-64 processor"; }

Session::Session(const Options& /*options*/) { throw std::runtime_error(whyUnavailable()); }
Session::~Session() = default;
Outcome Session::outcome() const { return {}; }

bool active() { return false; }
void reseed(std::uint64_t /*stream*/) {}
void normalizeInheritedTables() {}
void printStacks(pid_t /*process*/) {}
void nameProcess(std::string_view /*name*/) {}
void setStopOrigin(Duration /*from_now*/) {}
void redirectImports() {}
Unobserved::Unobserved() = default;
Unobserved::~Unobserved() = default;

void addHost(std::uint32_t /*address*/) {}
void enterHost(std::uint32_t /*address*/) {}
void setControlPort(std::uint16_t /*port*/) {}
void setPartitioned(const Link& /*link*/, bool /*partitioned*/) {}
std::uint64_t droppedPackets(const Link& /*link*/) { return 0; }

}  // namespace moonquake::lockstep
