// A node on another machine: the user's command starts an agent there, which holds the node's Host
// and passes frames on. Their channel is the command's standard input and output, so the agent and
// its node end when the harness does, however that is.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include "harness/live/protocol/rpc_socket.h"
#include "harness/process/checked_fd.h"

namespace moonquake::live {

class Launcher {
 public:
  /// The shell runs `command` with two more words: `program`, and "node".
  Launcher(std::string command, const std::string& program);
  ~Launcher();
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;

  /// Throws std::runtime_error unless an agent of that build answers in time.
  void awaitAgent(std::string_view build, Duration patience);
  Channel& channel() { return channel_; }
  /// A sentence that names the command, says that it did `what`, and quotes what it printed.
  std::string blame(std::string_view what) const;

 private:
  Launcher(std::string command, const std::string& program,
           std::pair<harness::Descriptor, harness::Descriptor> sockets);

  std::string command_;
  harness::Descriptor socket_;
  harness::Descriptor errors_;
  Channel channel_;
  pid_t pid_;
};

/// Is the agent, on standard input and output, until the input ends.
void beAgent(std::string_view build, const std::string& address);

}  // namespace moonquake::live
