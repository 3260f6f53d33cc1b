// An application's many threads. Each submits the batches that it is handed, and polls them to
// their end, whatever the node's main thread does with them meanwhile.
//
// The harness hands out one batch at a time. So that submissions meet, the threads all act on the
// same beat, and share no lock of their own that would order them.
#pragma once

#include <moonquake/engine.h>

#include <cstddef>
#include <future>
#include <map>
#include <memory>
#include <vector>

namespace moonquake::live {

/// For one thread.
class Crew {
 public:
  Crew(TransferEngine& engine, std::size_t threads);
  ~Crew();
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;

  /// The next thread runs `submission`, which submits to that batch.
  void hand(BatchID batch, Closure submission);
  /// Returns once that batch's submission has been made, or every one.
  void settle(BatchID batch);
  void settle();

 private:
  class Hand;

  std::vector<std::unique_ptr<Hand>> hands_;
  std::size_t handed_ = 0;
  std::map<BatchID, std::future<void>> unsettled_;
};

}  // namespace moonquake::live
