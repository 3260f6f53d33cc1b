#include "harness/live/metadata_store_process.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <stdexcept>

#include "harness/process/child_exit.h"
#include "harness/run/fake_redis_store.h"

namespace moonquake::live {
namespace {

enum StoreOrder : char { kStoreLeaves, kStoreWipes, kStoreReturns };

template <typename Value>
bool receiveValue(int fd, Value& value) {
  return TEMP_FAILURE_RETRY(recv(fd, &value, sizeof value, MSG_WAITALL)) == sizeof value;
}

/// It says its port when it starts, and again after each order.
[[noreturn]] void beStore(int channel) noexcept {
  harness::StandInStore store(*Env::system(), {"127.0.0.1", 0});
  for (char order = 0;;) {
    store.then([channel, port = store.port()] { send(channel, &port, sizeof port, MSG_NOSIGNAL); });
    if (!receiveValue(channel, order)) _exit(0);
    if (order == kStoreReturns) {
      store.comeBack();
    } else {
      store.leave(order == kStoreWipes);
    }
  }
}

}  // namespace

StoreProcess::StoreProcess(std::pair<harness::Descriptor, harness::Descriptor> ends)
    : channel_(std::move(ends.first)) {
  {
    const harness::Descriptor its_end = std::move(ends.second);
    pid_ = harness::forkChild({dup(STDERR_FILENO), "the store's output"}, SIGKILL);
    if (pid_ == 0) beStore(its_end.get());
  }
  if (receiveValue(channel_.get(), port_)) return;
  TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
  throw std::runtime_error("the metadata store did not start");
}

StoreProcess::~StoreProcess() {
  kill(pid_, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
}

void StoreProcess::leave(bool wipe) { order(wipe ? kStoreWipes : kStoreLeaves); }
void StoreProcess::comeBack() { order(kStoreReturns); }

void StoreProcess::order(char what) {
  if (!channel_.write({&what, 1}) || !receiveValue(channel_.get(), port_)) {
    throw std::runtime_error("the metadata store has died");
  }
}

}  // namespace moonquake::live
