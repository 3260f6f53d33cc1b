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

enum StoreCommand : char { kStoreDown, kStoreDownAndWipe, kStoreUp };

template <typename Value>
bool receiveValue(int fd, Value& value) {
  return TEMP_FAILURE_RETRY(recv(fd, &value, sizeof value, MSG_WAITALL)) == sizeof value;
}

/// The store sends its port when it starts, and again to acknowledge each command.
[[noreturn]] void runStore(int socket_fd) noexcept {
  harness::FakeRedisStore store(*Env::system(), {"127.0.0.1", 0});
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

MetadataStoreProcess::MetadataStoreProcess(std::pair<FileDescriptor, FileDescriptor> ends)
    : socket_(std::move(ends.first)) {
  {
    const FileDescriptor child_end = std::move(ends.second);
    pid_ = harness::forkChild(harness::checkFd(dup(STDERR_FILENO), "the store's output"), SIGKILL);
    if (pid_ == 0) runStore(child_end.fd());
  }
  if (receiveValue(socket_.fd(), port_)) return;
  TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
  throw std::runtime_error("the metadata store did not start");
}

MetadataStoreProcess::~MetadataStoreProcess() {
  kill(pid_, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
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
