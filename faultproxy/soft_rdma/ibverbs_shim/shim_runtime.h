// What the objects of one StandIn share. It is never freed, so a handle can always be asked whether
// it still works.
#pragma once

#include <atomic>
#include <csignal>
#include <deque>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "faultproxy/soft_rdma/ibverbs_shim/ibverbs_shim.h"

namespace moonquake::standin {

struct Context;
struct Object;

/// While one exists, the thread takes no signal, and nor does any thread that it starts. Signals
/// belong to the program, which may wait for them or rely on being interrupted.
class SignalsBlocked {
 public:
  SignalsBlocked();
  ~SignalsBlocked();

 private:
  sigset_t before_{};
};

class Library {
 public:
  static Library& start(StandInOptions options);
  void stop();
  /// Null if there is no StandIn, and within a call that one makes on its `Verbs`.
  static Library* current();

  /// Marks such a call, where it may list the real library's devices.
  struct Beneath {
    Beneath();
    ~Beneath();
  };

  explicit Library(StandInOptions options);

  /// 0, or the errno of every call once it has stopped or the process has forked.
  int state() const { return works_.load(std::memory_order_relaxed) ? 0 : whyNot(); }
  Verbs& verbs() const { return *options_.verbs; }
  SharedReceives* sharedReceives() const { return options_.shared_receives.get(); }
  Executor& executor() const { return *executor_; }
  /// Runs `action` on the executor, to which the watches belong, and waits for it.
  void runOnExecutor(const Closure& action) const;

  void lacks(std::string_view what);
  void misuse(const std::string& what) const;
  void count(VerbsObject kind, int change) const;
  bool counts() const { return options_.on_count != nullptr; }
  void awaitsEvent() const;

  /// Keeps it for good.
  Context& keep(std::unique_ptr<Context> context);
  /// Keeps a destroyed object for a while, so that a second use of it is recognised.
  void retire(std::unique_ptr<Object> object);

 private:
  int whyNot() const;

  StandInOptions options_;
  std::unique_ptr<Executor> executor_;
  std::atomic<bool> works_ = true;
  bool inherited_ = false;

  std::mutex mutex_;
  std::set<std::string, std::less<>> lacked_;
  std::vector<std::unique_ptr<Context>> contexts_;
  std::deque<std::unique_ptr<Object>> retired_;
};

}  // namespace moonquake::standin
