// The command's processes that have asked the shim for a device, and the sockets to them. It is not
// thread-safe.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "engine/util/file_descriptor.h"
#include "faultproxy/rpc/client.h"
#include "faultproxy/rpc/socket.h"
#include "harness/exec/command_process.h"

namespace moonquake::exec {

struct SupervisedProcess {
  std::uint64_t id = 0;
  pid_t pid = 0;
  std::string program{};
  std::uint16_t host = 0;  ///< Its number on the software fabric.
  /// Whether it has been sent the active faults, and so is to be sent later ones too.
  bool has_faults = false;

  FileDescriptor main_socket{};  ///< It is closed once the process has exited.
  FileDescriptor reply_socket{};
  rpc::Socket input{main_socket.fd()};
  std::optional<rpc::Client> client{};  ///< It is set once both sockets are connected.
};

class SupervisedProcesses {
 public:
  /// Makes an upcall, and returns its encoded result. It also runs while `call` waits.
  using Dispatch = std::function<std::string(SupervisedProcess&, const rpc::Frame&)>;

  /// Listens on an abstract socket with a random name.
  explicit SupervisedProcesses(Dispatch dispatch);

  const std::string& name() const { return name_; }
  /// Some of them may have exited since `pollOnce` last returned.
  std::map<std::uint64_t, SupervisedProcess>& all() { return processes_; }
  SupervisedProcess* find(std::uint64_t id);

  /// Waits up to `timeout` for an upcall, a connection or a signal, and handles it. Returns false
  /// if there was none.
  bool pollOnce(CommandProcess& child, std::optional<Duration> timeout);
  /// Returns the encoded result, or nothing if the process has exited. It waits for a stopped
  /// process as long as the child lives.
  std::optional<std::string> call(CommandProcess& child, SupervisedProcess& process,
                                  const rpc::Frame& frame);
  void resumePausedThreads();

 private:
  bool pollSockets(CommandProcess& child, std::optional<Duration> timeout);
  void accept();

  Dispatch dispatch_;
  std::string name_;
  FileDescriptor listen_socket_;
  std::uint64_t last_id_ = 0;
  std::map<std::uint64_t, SupervisedProcess> processes_;
};

}  // namespace moonquake::exec
