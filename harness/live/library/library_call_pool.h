// The threads that call a library, and the list of the calls that they are in.
//
// Any call of the classic interface may block for as long as a fault lasts, and only the harness
// can end a fault. So a call that may need a peer gets a thread, and the node goes on answering.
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

struct CallUnderWay {
  std::uint64_t number = 0;  ///< 0 for none.
  std::string function{};

  auto fields() { return std::tie(number, function); }
};

/// Thread-safe.
class Callers {
 public:
  Callers() = default;
  /// Waits for the jobs.
  ~Callers();
  Callers(const Callers&) = delete;
  Callers& operator=(const Callers&) = delete;

  /// Starts it at once, on a new thread if none is idle.
  void run(Closure job);
  /// For a job: returns when it is the only one.
  void awaitOthers();

  /// On the calling thread.
  template <typename Function, typename... Args>
  auto call(const Symbol<Function>& symbol, Args... args) {
    const Entry entry(*this, symbol.name);
    return symbol.address(args...);
  }
  CallUnderWay oldestCall() const;

 private:
  class Entry {
   public:
    Entry(Callers& callers, const char* function);
    ~Entry();

   private:
    Callers& callers_;
    std::uint64_t number_;
  };

  void work();

  mutable std::mutex mutex_;
  std::condition_variable job_added_;
  std::condition_variable job_ended_;
  std::deque<Closure> waiting_;
  std::size_t jobs_ = 0;  ///< Waiting or running.
  bool closing_ = false;
  std::vector<std::thread> threads_;
  std::uint64_t calls_made_ = 0;
  std::map<std::uint64_t, const char*> calls_;
};

}  // namespace moonquake::live
