// A pool of threads that call into a library, with a list of the calls that are in progress.
//
// Any call of the classic interface may block for as long as a fault lasts, and only the harness
// can end a fault. So a call that may need a peer runs on a pool thread, while the node keeps
// serving the harness.
#pragma once

#include <moonquake/types.h>

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "harness/live/library/library_loader.h"

namespace moonquake::live {

struct ActiveLibraryCall {
  std::uint64_t number = 0;  ///< It is 0 if there is no call.
  std::string function{};

  auto fields() { return std::tie(number, function); }
};

/// It is thread-safe.
class LibraryCallPool {
 public:
  LibraryCallPool() = default;
  /// Waits for all work items to finish.
  ~LibraryCallPool();
  LibraryCallPool(const LibraryCallPool&) = delete;
  LibraryCallPool& operator=(const LibraryCallPool&) = delete;

  /// Starts the work item at once, on a new thread if none is idle.
  void run(Closure work_item);
  /// A work item calls this to wait until it is the only one left.
  void waitForOthers();

  /// Calls the function on the current thread, and lists the call while it is in progress.
  template <typename Function, typename... Args>
  auto call(const LibraryFunction<Function>& library_function, Args... args) {
    const ActiveCallGuard guard(*this, library_function.name);
    return library_function.address(args...);
  }
  ActiveLibraryCall oldestCall() const;

 private:
  class ActiveCallGuard {
   public:
    ActiveCallGuard(LibraryCallPool& pool, const char* function);
    ~ActiveCallGuard();

   private:
    LibraryCallPool& pool_;
    std::uint64_t number_;
  };

  void workerLoop();

  mutable std::mutex mutex_;
  std::condition_variable work_added_;
  std::condition_variable work_done_;
  std::deque<Closure> queue_;
  std::size_t num_work_items_ = 0;  ///< It counts those that are queued or running.
  bool closing_ = false;
  std::vector<std::thread> threads_;
  std::uint64_t last_call_number_ = 0;
  std::map<std::uint64_t, const char*> active_calls_;
};

}  // namespace moonquake::live
