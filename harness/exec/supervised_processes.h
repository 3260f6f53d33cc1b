// The command's processes that have asked the shim for a device, and the sockets to them. It is not
// thread-safe.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "faultproxy/soft_rdma/preload/supervisor_protocol.h"
#include "harness/exec/command_process.h"

namespace moonquake::exec {

struct SupervisedProcess {
  std::uint64_t id = 0;
  pid_t pid = 0;
  std::string program{};
  std::optional<FileDescriptor> report_socket{};  ///< It is empty once the process has exited.
  std::optional<FileDescriptor> command_socket{};
  /// Whether it has been sent the active faults, and so is to be sent later ones too.
  bool has_faults = false;
};

class SupervisedProcesses {
 public:
  /// The handler is also called while `sendCommand` waits, so it must not send a command.
  using ReportHandler = std::function<void(SupervisedProcess&, const preload::ProcessReport&)>;

  /// Listens on an abstract socket with a random name.
  SupervisedProcesses(const preload::ProcessSetup& setup, ReportHandler handler);

  const std::string& name() const { return name_; }
  /// Some of them may have exited since `pollOnce` last returned.
  std::map<std::uint64_t, SupervisedProcess>& all() { return processes_; }
  SupervisedProcess* find(std::uint64_t id);

  /// Waits up to `timeout` for a report, a connection or a signal, and handles it. Returns false if
  /// there was none.
  bool pollOnce(CommandProcess& child, std::optional<Duration> timeout);
  /// Returns an empty reply if the process has exited. It waits for a stopped process as long as
  /// the child lives.
  preload::ExecReply sendCommand(CommandProcess& child, SupervisedProcess& process,
                                 const preload::SupervisorCommand& command);
  static void sendReply(const SupervisedProcess& process, const preload::ExecReply& reply);

 private:
  struct PollResult {
    bool any_event = false;
    bool has_reply = false;
  };

  PollResult pollSockets(CommandProcess& child, std::optional<Duration> timeout, int reply_fd);
  void accept();
  void readReport(SupervisedProcess& process);

  preload::ProcessSetup setup_;
  ReportHandler handler_;
  std::string name_;
  FileDescriptor listen_socket_;
  std::map<std::uint64_t, SupervisedProcess> processes_;
};

}  // namespace moonquake::exec
