#include "harness/campaign/results_checkpointer.h"

namespace moonquake::cli {

void Ledger::add(reports::Run run) {
  detail_.apply(run);
  writer_.add(run);
  ++added_;
}

void Ledger::keepUp(std::uint64_t early_count,
                    const std::function<std::vector<reports::Run>()>& early) {
  constexpr int kTimePerSave = 20;
  const auto began = std::chrono::steady_clock::now();
  if (saved_ == added_ + early_count || began < next_save_) return;
  head_.interrupted = true;
  writer_.finish(head_, early ? early() : std::vector<reports::Run>());
  saved_ = added_ + early_count;
  next_save_ = began + kTimePerSave * (std::chrono::steady_clock::now() - began);
}

void Ledger::close(bool interrupted) {
  head_.interrupted = interrupted;
  writer_.finish(head_);
}

}  // namespace moonquake::cli
