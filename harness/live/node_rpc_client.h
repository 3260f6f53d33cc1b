// The harness's end of the RPC sockets to all nodes. Whenever it waits for one node, it also
// handles the upcalls of all the others.
#pragma once

#include <poll.h>

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

#include "faultproxy/rpc/client.h"
#include "harness/live/live_run.h"
#include "harness/live/node_host.h"
#include "harness/live/node_process.h"
#include "harness/live/protocol/node_upcall_handler.h"
#include "harness/live/remote_node_launcher.h"
#include "harness/workload/slot_memory.h"

namespace moonquake::live {

class NodeRpcClient final : public harness::SlotMemory {
 public:
  /// Throws std::runtime_error if a host cannot be set up.
  NodeRpcClient(std::size_t nodes, const LiveOptions& options,
                const std::function<NodeForkHooks(NodeIndex)>& fork_hooks);

  /// The handlers must remain valid until the node's last process has ended.
  void attach(NodeIndex node, NodeUpcallHandler& handler, rpc::FaultQueryHandler& query_handler) {
    connections_[node].handler = &handler;
    connections_[node].query_handler = &query_handler;
  }

  /// Why the run was aborted through no fault of an engine, or "". After an abort, calls to another
  /// process do nothing and return empty values.
  const std::string& abortReason() const { return abort_reason_; }
  void abortRun(const std::string& why);
  void onAbort(Closure handler) { on_abort_ = std::move(handler); }

  /// Calls a method of the node's NodeHost, which is in this process or in an agent.
  template <auto Method, typename... Args>
  rpc::ResultOf<Method> callHost(NodeIndex node, const Args&... args) {
    if (std::optional<NodeHost>& local_host = connections_[node].local_host) {
      try {
        return rpc::invoke<Method>(*local_host, args...);
      } catch (const std::system_error& error) {
        abortRun(error.what());
        return {};
      }
    }
    const auto reply =
        roundTrip(node, HostRpcMethods::makeFrame<Method>(rpc::Frame::Kind::kHostCall, args...));
    return reply ? rpc::decode<rpc::ResultOf<Method>>(*reply) : rpc::ResultOf<Method>();
  }

  /// Calls the node's process, which must not be frozen, or its host's agent. Returns the encoded
  /// result, or nothing if the process has exited or hung.
  std::optional<std::string> roundTrip(NodeIndex node, const rpc::Frame& frame);
  /// Calls the node's process, and does not wait for a reply.
  template <auto Method, typename... Args>
  void post(NodeIndex node, const Args&... args) {
    send(connections_[node], NodeRpcMethods::makeFrame<Method>(rpc::Frame::Kind::kCall, args...));
    dispatch();
  }

  /// Whether the node's process has exited by itself.
  bool hasExited(NodeIndex node) const { return connections_[node].exited; }
  /// Ends the node's process, and handles the frames that it had sent but that were still unread.
  NodeExitReport endProcess(NodeIndex node, ProcessEndMode mode);

  /// Waits up to `timeout` for input, and returns whether there is any to `dispatch`.
  bool waitForInput(Duration timeout);
  void dispatch();
  /// Resumes the nodes' threads that are waiting for the faults that their events trigger.
  void resumePausedThreads();

  std::span<std::byte> memory(NodeIndex node) const { return connections_[node].memory; }
  /// Returns the slots of other nodes that this node's processes also have mapped.
  std::vector<std::span<std::byte>> foreignMemory(NodeIndex node) const;

  std::span<std::byte> map(NodeIndex node, std::size_t size) override;
  void fill(NodeIndex node, const harness::DataPattern& pattern, harness::PatternTag tag,
            std::span<std::byte> memory, std::size_t begin, std::size_t end) override {
    callHost<&NodeHost::fill>(node, pattern, tag, memory, begin, end);
  }
  std::size_t mismatch(NodeIndex node, const harness::DataPattern& pattern, harness::PatternTag tag,
                       std::span<const std::byte> memory, std::size_t begin,
                       std::size_t end) override {
    const std::size_t found = callHost<&NodeHost::mismatch>(node, pattern, tag, memory, begin, end);
    return abort_reason_.empty() ? found : end;
  }
  std::uint64_t word(NodeIndex node, const std::byte* at) override {
    return callHost<&NodeHost::word>(node, at);
  }

 private:
  struct NodeConnection {
    std::optional<NodeHost> local_host;  ///< Exactly one of this and `launcher` is set.
    std::optional<RemoteNodeLauncher> launcher;
    NodeUpcallHandler* handler = nullptr;
    rpc::FaultQueryHandler* query_handler = nullptr;
    std::span<std::byte> memory;

    bool exited = false;
    std::optional<rpc::Client> client;

    rpc::Socket* rpcSocket() {
      return local_host ? local_host->rpcSocket() : &launcher->rpcSocket();
    }
  };

  void send(NodeConnection& connection, const rpc::Frame& frame);
  static void handleFrame(NodeConnection& connection, rpc::Frame frame);

  Duration hang_timeout_;
  std::deque<NodeConnection> connections_;
  std::vector<pollfd> poll_fds_;
  std::chrono::steady_clock::time_point next_collection_{};
  std::string abort_reason_;
  Closure on_abort_;
};

}  // namespace moonquake::live
