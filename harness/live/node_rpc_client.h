// The harness's ends of all the channels. Whenever it waits, it hears every node.
#pragma once

#include <poll.h>

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

#include "harness/live/agent_launcher.h"
#include "harness/live/live_run.h"
#include "harness/live/node_host.h"
#include "harness/live/node_process.h"
#include "harness/live/protocol/node_upcall_handler.h"
#include "harness/workload/slot_memory.h"

namespace moonquake::live {

class Switchboard final : public harness::Memory {
 public:
  /// Throws std::runtime_error if a host cannot be had.
  Switchboard(std::size_t nodes, const LiveOptions& options,
              const std::function<Inheritance(NodeIndex)>& inheritance);

  /// The listener must stay until the node's last process has ended.
  void attach(NodeIndex node, NodeListener& listener) { lines_[node].listener = &listener; }

  /// Why the run cannot go on, through no fault of an engine's; or "". From then on, calls to
  /// another process do nothing and return empty values.
  const std::string& breakdown() const { return breakdown_; }
  void breakDown(const std::string& why);
  void onBreakdown(Closure handler) { on_breakdown_ = std::move(handler); }

  template <auto Method, typename... Args>
  ResultOf<Method> host(NodeIndex node, const Args&... args) {
    if (std::optional<Host>& local = lines_[node].local) {
      try {
        return live::invoke<Method>(*local, args...);
      } catch (const std::system_error& error) {
        breakDown(error.what());
        return {};
      }
    }
    const auto reply = exchange(node, HostMethods::frame<Method>(Frame::Kind::kHostCall, args...));
    return reply ? decode<ResultOf<Method>>(*reply) : ResultOf<Method>();
  }

  /// Calls the node's process, which must not be frozen. None if it is `gone`, or has hung.
  template <auto Method, typename... Args>
  std::optional<ResultOf<Method>> call(NodeIndex node, const Args&... args) {
    const auto reply = exchange(node, NodeMethods::frame<Method>(Frame::Kind::kCall, args...));
    if (!reply) return std::nullopt;
    return decode<ResultOf<Method>>(*reply);
  }
  /// The same, with no wait.
  template <auto Method>
  void post(NodeIndex node) {
    send(lines_[node], NodeMethods::frame<Method>(Frame::Kind::kCall));
    dispatch();
  }

  /// Whether its process has ended by itself.
  bool gone(NodeIndex node) const { return lines_[node].gone; }
  /// Ends its process, and passes on what that had still to say.
  Remains end(NodeIndex node, Ending ending);

  /// Waits at most so long for something to `dispatch`.
  bool listen(Duration time);
  void dispatch();
  /// Lets the threads go on that wait for their events' faults.
  void releaseHolds();

  std::span<std::byte> memory(NodeIndex node) const { return lines_[node].memory; }
  /// The slots of other nodes that this one's processes have mapped too.
  std::vector<std::span<std::byte>> foreignMemory(NodeIndex node) const;

  std::span<std::byte> map(NodeIndex node, std::size_t size) override;
  void fill(NodeIndex node, const harness::Pattern& pattern, harness::Stamp stamp,
            std::span<std::byte> memory, std::size_t begin, std::size_t end) override {
    host<&Host::fill>(node, pattern, stamp, memory, begin, end);
  }
  std::size_t mismatch(NodeIndex node, const harness::Pattern& pattern, harness::Stamp stamp,
                       std::span<const std::byte> memory, std::size_t begin,
                       std::size_t end) override {
    const std::size_t found = host<&Host::mismatch>(node, pattern, stamp, memory, begin, end);
    return breakdown_.empty() ? found : end;
  }
  std::uint64_t word(NodeIndex node, const std::byte* at) override {
    return host<&Host::word>(node, at);
  }

 private:
  struct Line {
    std::optional<Host> local;  ///< This or the next.
    std::optional<Launcher> launcher;
    NodeListener* listener = nullptr;
    std::span<std::byte> memory;

    bool gone = false;
    std::vector<std::uint32_t> holds;
    std::uint32_t awaited = 0;
    std::optional<std::string> reply;

    Channel* channel() { return local ? local->channel() : &launcher->channel(); }
  };

  std::optional<std::string> exchange(NodeIndex node, Frame frame);
  void send(Line& line, const Frame& frame);
  void hear(Line& line, Frame frame);
  void releaseHolds(Line& line);

  Duration patience_;
  std::deque<Line> lines_;
  std::vector<pollfd> inputs_;
  std::string breakdown_;
  Closure on_breakdown_;
};

}  // namespace moonquake::live
