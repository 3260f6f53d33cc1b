// A live run's metadata store, on loopback. It has a process of its own, because the harness forks
// nodes throughout a run and so must have no threads.
#pragma once

#include <sys/types.h>

#include <cstdint>

#include "harness/process/file_io.h"

namespace moonquake::live {

/// Its methods throw std::runtime_error if the process cannot start, or has died.
class MetadataStoreProcess {
 public:
  MetadataStoreProcess() : MetadataStoreProcess(harness::makeSocketPair()) {}
  ~MetadataStoreProcess();

  std::uint16_t port() const { return port_; }
  /// These work like FakeRedisStore's, but return only once they have taken effect.
  void takeDown(bool wipe);
  void bringUp();

 private:
  explicit MetadataStoreProcess(std::pair<FileDescriptor, FileDescriptor> ends);
  void sendCommand(char command);

  FileDescriptor socket_;
  pid_t pid_ = 0;
  std::uint16_t port_ = 0;
};

}  // namespace moonquake::live
