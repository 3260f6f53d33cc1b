// The library's beginning and end. It does nothing in a process until that asks for a device.
#include <dlfcn.h>
#include <fmt/core.h>
#include <pthread.h>

#include <atomic>
#include <exception>
#include <optional>

#include "faultproxy/soft_rdma/ibverbs_shim/shim_runtime.h"
#include "faultproxy/soft_rdma/preload/fault_agent.h"

namespace moonquake::preload {
namespace {

/// For acknowledgements that a fault delays. A card would have sent them before the process ended.
constexpr auto kLongestLinger = std::chrono::seconds(2);

/// Never destroyed: other libraries may make verbs calls from their own destructors.
struct Guest {
  Guest* parents = nullptr;  ///< After a fork. It keeps a leak checker quiet.
  pid_t pid = getpid();
  SupervisorLine line;
  std::optional<Nics> nics;
  std::optional<Levers> levers;
  std::optional<StandIn> stand_in;
};

std::atomic<Guest*> latest = nullptr;

Guest* ownGuest() {
  Guest* guest = latest;
  return guest != nullptr && guest->pid == getpid() ? guest : nullptr;
}

StandInOptions optionsFor(Guest& guest) {
  SupervisorLine& line = guest.line;
  return {.verbs = guest.levers ? guest.levers->verbs() : guest.nics->verbs,
          .on_unsupported = [&](const std::string& what) { line.remark("not supported: " + what); },
          .on_misuse = [&](const std::string& what) { line.misuse(what); },
          .on_count = [&](VerbsObject kind, int change) { line.tell(Counted{kind, change}); },
          .on_event_wait =
              [&] {
                if (gettid() == getpid()) line.reach(Moment::kAwaitingEvent);
              },
          .shared_receives = guest.nics->shared_receives};
}

void startGuest() {
  auto* guest = new Guest{latest};
  try {
    guest->nics.emplace(guest->line);
    if (guest->line.setup().has_faults) guest->levers.emplace(guest->line, *guest->nics);
    guest->line.ask(Ready{{program_invocation_short_name}});
    latest = guest;  // Other threads can use it as soon as the stand-in exists.
    guest->stand_in.emplace(optionsFor(*guest));
  } catch (const std::exception& error) {
    // To go on would be to run on the machine's real devices, with no faults.
    guest->line.remark(fmt::format("cannot make the software device: {}", error.what()));
    _exit(2);
  }
}

[[gnu::constructor(101)]] void onLoad() {
  StandIn::startOnDemand(startGuest);
  pthread_atfork(nullptr, nullptr, [] {
    if (Guest* parents = latest) parents->line.hangUp();
  });
}

[[gnu::destructor]] void onExit() {
  Guest* guest = ownGuest();
  if (guest == nullptr || !guest->nics->fabric) return;
  guest->nics->fabric->drain(kLongestLinger);
  if (guest->levers) guest->levers->reportHits();
}

}  // namespace
}  // namespace moonquake::preload

// librdmacm asks the kernel about addresses, and the kernel does not know the software device.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" void* rdma_create_event_channel() {
  using namespace moonquake;
  standin::Library* library = standin::Library::current();
  if (library != nullptr && preload::ownGuest()->nics->fabric) {
    library->lacks("the RDMA connection manager (librdmacm)");
    errno = ENODEV;
    return nullptr;
  }
  void* real = dlopen("librdmacm.so.1", RTLD_LAZY);
  errno = ENODEV;
  return real == nullptr ? nullptr : reinterpret_cast<void* (*)()>(dlsym(real, __func__))();
}
