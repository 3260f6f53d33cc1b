// Imitates a multi-threaded application. Each thread submits the batches that it is given and polls
// them until they end, whatever the node's main thread does with them meanwhile.
//
// The harness hands out one batch at a time. To make submissions overlap, all threads act on the
// same millisecond tick, and share no lock of their own that would order them.
#pragma once

#include <moonquake/engine.h>

#include <cstddef>
#include <future>
#include <map>
#include <memory>
#include <vector>

namespace moonquake::live {

/// Only one thread may call its methods.
class SubmitThreads {
 public:
  SubmitThreads(TransferEngine& engine, std::size_t threads);
  ~SubmitThreads();
  SubmitThreads(const SubmitThreads&) = delete;
  SubmitThreads& operator=(const SubmitThreads&) = delete;

  /// Has the next thread run `submit`, which submits to `batch`.
  void enqueue(BatchID batch, Closure submit);
  /// Returns once that batch has been submitted or, without an argument, once every batch has.
  void waitForSubmission(BatchID batch);
  void waitForSubmission();

 private:
  class Worker;

  std::vector<std::unique_ptr<Worker>> workers_;
  std::size_t next_worker_ = 0;
  std::map<BatchID, std::future<void>> pending_;
};

}  // namespace moonquake::live
