#pragma once

#include <moonquake/engine.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bindings/common/bell.h"
#include "bindings/common/view.h"
#include "engine/util/mutex.h"

namespace moonquake::bindings {

/// Asked every few tens of milliseconds while a call blocks; true ends the call. May be null.
using Interrupted = std::function<bool()>;
inline constexpr Duration kInterruptPeriod = std::chrono::milliseconds(50);

Status interruptedStatus();
Status fencedStatus(const std::string& peer);

/// One opening of a peer's segment, which several calls may wait for. Thread-safe.
class Lookup {
 public:
  struct Answer {
    Status status;
    std::shared_ptr<const View> view{};
  };

  TimePoint begun() const { return begun_; }
  std::optional<Answer> answer() const;
  /// Has the answer ring `bell`, unless it is here already.
  void tell(std::shared_ptr<Bell> bell);
  Answer await(const Interrupted& interrupted);
  void finish(Answer answer);

 private:
  const TimePoint begun_ = now();
  mutable Mutex mutex_;
  std::optional<Answer> answer_ GUARDED_BY(mutex_);
  std::vector<std::shared_ptr<Bell>> bells_ GUARDED_BY(mutex_);
};

/// A peer as C and Python know it: a name, and the newest view of what has that name. Thread-safe.
/// The engine must outlive it and its views.
class Target : public std::enable_shared_from_this<Target> {
 public:
  Target(TransferEngine& engine, std::string name);

  const std::string& name() const { return name_; }
  /// Null until a look-up has succeeded.
  std::shared_ptr<const View> view() const;

  /// A look-up that began at `since` or later. If it finds that the peer has fenced this engine, it
  /// fails, and the fenced view stays.
  std::shared_ptr<Lookup> lookUp(TimePoint since);
  /// A new look-up at the caller's own wish, which also gets past a fence.
  std::shared_ptr<Lookup> open();

 private:
  void ask(const std::shared_ptr<Lookup>& lookup, bool past_fence);
  Lookup::Answer adopt(std::shared_ptr<const View> view, bool past_fence);

  TransferEngine& engine_;
  const std::string name_;
  mutable Mutex mutex_;
  std::shared_ptr<const View> view_ GUARDED_BY(mutex_);
  std::weak_ptr<Lookup> latest_ GUARDED_BY(mutex_);
};

}  // namespace moonquake::bindings
