#include "harness/campaign/results_checkpointer.h"

namespace moonquake::campaign {

void ResultsCheckpointer::add(reports::RunResult run) {
  detail_.apply(run);
  writer_.add(run);
  ++added_;
}

void ResultsCheckpointer::checkpoint(
    std::uint64_t out_of_order_count,
    const std::function<std::vector<reports::RunResult>()>& out_of_order) {
  constexpr int kIntervalPerSaveTime = 20;
  const auto began = std::chrono::steady_clock::now();
  if (saved_ == added_ + out_of_order_count || began < next_save_) return;
  header_.interrupted = true;
  writer_.finish(header_, out_of_order ? out_of_order() : std::vector<reports::RunResult>());
  saved_ = added_ + out_of_order_count;
  next_save_ = began + kIntervalPerSaveTime * (std::chrono::steady_clock::now() - began);
}

void ResultsCheckpointer::close(bool interrupted) {
  header_.interrupted = interrupted;
  writer_.finish(header_);
}

}  // namespace moonquake::campaign
