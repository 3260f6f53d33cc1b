// Reads into a buffer that only one extra caller uses, and waits in each way that the engine
// offers. So it can check the data, that nothing lands after a terminal status, and that prompts
// arrive.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <optional>
#include <stop_token>
#include <vector>

#include "engine/util/random.h"
#include "harness/live/node/callers/caller_buffers.h"
#include "harness/live/node/callers/caller_context.h"
#include "harness/live/node/callers/caller_handles.h"

namespace moonquake::live {

/// Only `cancel` may be called by other threads. The engine must be destroyed first.
class CheckedReader {
 public:
  CheckedReader(CallerContext& context, const CallerHandles& handles);
  ~CheckedReader() { checkUntouched(); }
  CheckedReader(const CheckedReader&) = delete;
  CheckedReader& operator=(const CheckedReader&) = delete;

  void read(Random& random, const std::stop_token& stop);
  /// Reads many times without a pause, as makes the engine run its loop on the waiting thread.
  void readBackToBack(Random& random, const std::stop_token& stop);
  void cancel() const;

 private:
  class Prompts;

  std::optional<CallerTarget> prepare(Random& random);
  std::vector<Request> drawRequests(Random& random, const CallerTarget& target);
  /// These return PENDING if the thread must stop first.
  TransferStatusEnum awaitByWaiting(const std::stop_token& stop) const;
  TransferStatusEnum awaitByPolling(Prompts* prompts, const std::stop_token& stop) const;
  void expectPrompt(Prompts& prompts, int seen, const std::stop_token& stop) const;
  /// The reads have ended, so this checks their data and clears the buffer.
  void finish(const CallerTarget& target, bool completed);
  void checkUntouched() const;

  CallerContext& context_;
  const CallerHandles& handles_;
  std::array<std::byte, CallerBuffers::kBytes> buffer_{};
  bool registered_ = false;
  bool cleared_ = false;
  std::atomic<BatchID> batch_{0};
};

}  // namespace moonquake::live
