// Runs a node on another machine. The user's command starts an agent there, which holds the node's
// NodeHost and forwards RPC frames. The frames travel on the command's standard input and output,
// so the agent and its node exit when the harness does, for whatever reason.
#pragma once

#include <string>
#include <string_view>

#include "engine/util/child_process.h"
#include "faultproxy/rpc/socket.h"
#include "harness/process/file_io.h"

namespace moonquake::live {

class RemoteNodeLauncher {
 public:
  /// The shell runs `command` with two more arguments: `program`, and "node".
  RemoteNodeLauncher(std::string command, const std::string& program);
  ~RemoteNodeLauncher();
  RemoteNodeLauncher(const RemoteNodeLauncher&) = delete;
  RemoteNodeLauncher& operator=(const RemoteNodeLauncher&) = delete;

  /// Throws std::runtime_error unless an agent of that build announces itself within `timeout`.
  void awaitAgent(std::string_view build, Duration timeout);
  rpc::Socket& rpcSocket() { return rpc_socket_; }
  /// Returns a sentence that names the command, says that it did `what`, and quotes its standard
  /// error.
  std::string describeFailure(std::string_view what) const;

 private:
  RemoteNodeLauncher(std::string command, const std::string& program,
                     std::pair<FileDescriptor, FileDescriptor> sockets);

  std::string command_;
  FileDescriptor socket_;
  FileDescriptor stderr_;
  rpc::Socket rpc_socket_;
  ChildProcess reaper_;
};

/// The agent's main loop. It serves on standard input and output until the input ends.
void runAgent(std::string_view build, const std::string& address);

}  // namespace moonquake::live
