#include "harness/live/node_rpc_client.h"

#include <new>
#include <utility>

#include "harness/live/wait_timer.h"

namespace moonquake::live {
namespace {

// A batch scheduler may keep a launcher waiting.
constexpr Duration kLaunchTimeout = std::chrono::minutes(2);
// A call to an agent gets this many hang timeouts, since the agent may itself wait for a process,
// and then for each of its threads' stacks.
constexpr int kHostTimeoutFactor = 5;
// A call that takes this long is waiting for a lock that a paused thread holds.
constexpr Duration kPausedCallTimeout = std::chrono::milliseconds(500);

}  // namespace

NodeRpcClient::NodeRpcClient(std::size_t nodes, const LiveOptions& options,
                             const std::function<NodeForkHooks(NodeIndex)>& fork_hooks)
    : hang_timeout_(options.hang_timeout), connections_(nodes), poll_fds_(nodes) {
  const std::vector<std::string>& launchers = options.launchers;
  for (NodeIndex node = 0; node < nodes; ++node) {
    if (launchers.empty()) {
      connections_[node].local_host.emplace("127.0.0.1", fork_hooks(node));
    } else {
      // Launchers start one at a time, since sshd drops connections when more than ten are logging
      // in.
      connections_[node].launcher.emplace(launchers[node % launchers.size()], options.program);
      connections_[node].launcher->awaitAgent(options.build, kLaunchTimeout);
    }
  }
}

NodeExitReport NodeRpcClient::endProcess(NodeIndex node, ProcessEndMode mode) {
  NodeConnection& connection = connections_[node];
  NodeExitReport exit_report = callHost<&NodeHost::endProcess>(node, mode, hang_timeout_);
  for (RpcFrame& frame : std::exchange(exit_report.unread_frames, {})) {
    // A query from a dead process must not use up a fault's limit.
    if (frame.kind == RpcFrame::Kind::kQuery) continue;
    handleFrame(connection, std::move(frame));
  }
  connection.exited = false;
  connection.paused_ids.clear();
  return exit_report;
}

bool NodeRpcClient::waitForInput(Duration timeout) {
  for (NodeIndex node = 0; node < connections_.size(); ++node) {
    NodeConnection& connection = connections_[node];
    const bool open =
        connection.rpcSocket() != nullptr && !(connection.local_host && connection.exited);
    poll_fds_[node] = {.fd = open ? connection.rpcSocket()->input() : -1, .events = POLLIN};
  }
  const timespec timeout_spec{timeout.count() / 1'000'000'000, timeout.count() % 1'000'000'000};
  if (ppoll(poll_fds_.data(), poll_fds_.size(), &timeout_spec, nullptr) <= 0) return false;

  for (NodeIndex node = 0; node < connections_.size(); ++node) {
    NodeConnection& connection = connections_[node];
    if (poll_fds_[node].revents == 0 || connection.rpcSocket()->receive()) continue;
    connection.exited = true;
    if (connection.launcher) abortRun(connection.launcher->describeFailure("ended during the run"));
  }
  return true;
}

void NodeRpcClient::dispatch() {
  for (NodeConnection& connection : connections_) {
    if (connection.rpcSocket() == nullptr) continue;
    while (auto frame = connection.rpcSocket()->nextFrame())
      handleFrame(connection, std::move(*frame));
  }
}

void NodeRpcClient::resumePausedThreads() {
  for (NodeConnection& connection : connections_) resumePausedThreads(connection);
}

std::vector<std::span<std::byte>> NodeRpcClient::foreignMemory(NodeIndex node) const {
  std::vector<std::span<std::byte>> memory;
  for (const NodeConnection& connection : connections_) {
    if (connection.local_host && &connection != &connections_[node])
      memory.push_back(connection.memory);
  }
  return memory;
}

std::span<std::byte> NodeRpcClient::map(NodeIndex node, std::size_t size) {
  connections_[node].memory = callHost<&NodeHost::map>(node, size);
  if (!abort_reason_.empty()) throw std::runtime_error(abort_reason_);
  if (connections_[node].memory.size() != size) throw std::bad_alloc();
  return connections_[node].memory;
}

std::optional<std::string> NodeRpcClient::roundTrip(NodeIndex node, RpcFrame frame) {
  NodeConnection& connection = connections_[node];
  const bool to_host = frame.kind == RpcFrame::Kind::kHostCall;
  if (++connection.awaited_id == 0) ++connection.awaited_id;
  frame.id = connection.awaited_id;
  send(connection, frame);

  for (WaitTimer timer;; waitForInput(WaitTimer::kPollInterval)) {
    dispatch();
    if (connection.reply) return std::exchange(connection.reply, std::nullopt);
    if (!abort_reason_.empty() || (connection.exited && !to_host)) return std::nullopt;
    const Duration waited = timer.elapsed();
    if (waited >= kPausedCallTimeout && !to_host) resumePausedThreads(connection);
    if (waited > (to_host ? kHostTimeoutFactor : 1) * hang_timeout_) break;
  }
  if (to_host) abortRun(connection.launcher->describeFailure("has stopped answering"));
  return std::nullopt;
}

void NodeRpcClient::send(NodeConnection& connection, const RpcFrame& frame) {
  if (connection.local_host) return connection.local_host->send(frame);
  if (abort_reason_.empty()) connection.launcher->rpcSocket().sendWhileReceiving(frame);
}

void NodeRpcClient::handleFrame(NodeConnection& connection, RpcFrame frame) {
  if (frame.kind == RpcFrame::Kind::kExited) {
    connection.exited = true;
  } else if (frame.kind == RpcFrame::Kind::kReply) {
    if (frame.id == connection.awaited_id) connection.reply = std::move(frame.body);
  } else {
    std::string result = dispatchCall<UpcallRpcMethods>(frame, *connection.handler);
    if (frame.kind == RpcFrame::Kind::kPausingNotice) connection.paused_ids.push_back(frame.id);
    if (frame.kind != RpcFrame::Kind::kQuery) return;
    send(connection,
         {.kind = RpcFrame::Kind::kUpcallReply, .id = frame.id, .body = std::move(result)});
  }
}

void NodeRpcClient::resumePausedThreads(NodeConnection& connection) {
  for (const std::uint32_t id : std::exchange(connection.paused_ids, {})) {
    send(connection, {.kind = RpcFrame::Kind::kUpcallReply, .id = id});
  }
}

void NodeRpcClient::abortRun(const std::string& why) {
  if (!abort_reason_.empty()) return;
  abort_reason_ = why;
  if (on_abort_) on_abort_();
}

}  // namespace moonquake::live
