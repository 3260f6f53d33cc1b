#include "harness/campaign/interruption.h"

#include <csignal>

namespace moonquake::campaign {
namespace {

volatile std::sig_atomic_t caught = 0;

}  // namespace

void catchInterruptions() {
  const auto on_signal = [](int signal) { caught = signal; };
  std::signal(SIGINT, on_signal);
  std::signal(SIGTERM, on_signal);
  if (std::signal(SIGHUP, on_signal) == SIG_IGN) std::signal(SIGHUP, SIG_IGN);
}

bool interrupted() { return caught != 0; }

void reraiseInterruption() {
  if (caught == 0) return;
  std::signal(caught, SIG_DFL);
  std::raise(caught);
}

}  // namespace moonquake::campaign
