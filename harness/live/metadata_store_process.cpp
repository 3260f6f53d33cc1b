#include "harness/live/metadata_store_process.h"

#include <sys/socket.h>
#include <unistd.h>

#include <stdexcept>
#include <tuple>

#include "harness/lockstep/lockstep.h"
#include "harness/process/file_io.h"
#include "harness/run/fake_store.h"
#include "harness/sim/named_random.h"

namespace moonquake::live {
namespace {

enum StoreCommand : char { kStoreDown, kStoreDownAndWipe, kStoreUp };

template <typename Value>
bool receiveValue(int fd, Value& value) {
  return TEMP_FAILURE_RETRY(recv(fd, &value, sizeof value, MSG_WAITALL)) == sizeof value;
}

/// The store sends its port when it starts, and again to acknowledge each command.
[[noreturn]] void runStore(int socket_fd, const Address& address, const Closure& set_up) noexcept {
  lockstep::reseed(sim::namedRandom(0, "store").next());
  if (set_up) set_up();
  harness::FakeStore store(*Env::system(), address);
  for (char command = 0;;) {
    store.afterPendingCalls(
        [socket_fd, port = store.port()] { send(socket_fd, &port, sizeof port, MSG_NOSIGNAL); });
    if (!receiveValue(socket_fd, command)) _exit(0);
    if (command == kStoreUp) {
      store.bringUp();
    } else {
      store.takeDown(command == kStoreDownAndWipe);
    }
  }
}

}  // namespace

MetadataStoreProcess::MetadataStoreProcess(const Address& address, const Closure& set_up) {
  {
    FileDescriptor child_end;
    std::tie(socket_, child_end) = harness::makeSocketPair();
    child_ = ChildProcess::fork([&]() -> int { runStore(child_end.fd(), address, set_up); },
                                {.output = STDERR_FILENO});
  }
  if (receiveValue(socket_.fd(), port_)) return;
  child_.wait();  // It may still be printing why.
  throw std::runtime_error("the metadata store did not start");
}

void MetadataStoreProcess::takeDown(bool wipe) {
  sendCommand(wipe ? kStoreDownAndWipe : kStoreDown);
}
void MetadataStoreProcess::bringUp() { sendCommand(kStoreUp); }

void MetadataStoreProcess::sendCommand(char command) {
  if (!harness::writeAll(socket_, {&command, 1}) || !receiveValue(socket_.fd(), port_)) {
    throw std::runtime_error("the metadata store has died");
  }
}

}  // namespace moonquake::live
