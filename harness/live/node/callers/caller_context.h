// What all of a node's extra callers share: the engine, and the record of their unfinished calls.
#pragma once

#include <moonquake/engine.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <utility>

namespace moonquake::live {

/// Takes the call that broke its contract. It may run on any thread.
using BreachHandler = std::function<void(const std::string& call, const Status& why)>;

/// It is thread-safe. The name of a call must be a literal.
class CallerContext {
 public:
  CallerContext(TransferEngine& engine, BreachHandler on_breach)
      : engine_(engine), on_breach_(std::move(on_breach)) {}
  /// The engine has been destroyed by now, so a callback that has not run is a breach.
  ~CallerContext();
  CallerContext(const CallerContext&) = delete;
  CallerContext& operator=(const CallerContext&) = delete;

  TransferEngine& engine() const { return engine_; }

  void breach(std::string_view call, const std::string& what) const;
  /// Any error is a breach, unless the engine has been shut down.
  void expectOk(std::string_view call, const Status& status) const;
  /// `call` has returned `id`, which it must not have returned before.
  void expectNew(std::string_view call, std::uint64_t id);

  /// Returns a callback that runs `done`. The call is unfinished until then.
  template <typename Callback>
  auto track(std::string_view call, Callback done) {
    return [this, call, id = begin(call), done = std::move(done)](const auto&... results) {
      done(results...);
      end(call, id);
    };
  }

  /// The call is unfinished while `block` runs.
  template <typename Block>
  void trackBlocking(std::string_view call, Block block) {
    track(call, std::move(block))();
  }

  /// Whether so many such calls are unfinished that no more should begin. Under a fault they would
  /// otherwise pile up.
  bool isSaturated(std::string_view call) const;
  /// Returns the name of the oldest unfinished call, or "".
  std::string oldestCall() const;

 private:
  std::uint64_t begin(std::string_view call);
  void end(std::string_view call, std::uint64_t id);

  TransferEngine& engine_;
  const BreachHandler on_breach_;

  mutable std::mutex mutex_;
  std::uint64_t last_call_ = 0;
  std::map<std::uint64_t, std::string_view> unfinished_;
  std::set<std::pair<std::string_view, std::uint64_t>> returned_ids_;
};

}  // namespace moonquake::live
