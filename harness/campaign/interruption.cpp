#include "harness/campaign/interruption.h"

#include <csignal>

namespace moonquake::cli {
namespace {

volatile std::sig_atomic_t caught = 0;

}  // namespace

void catchInterruptions() {
  const auto note = [](int signal) { caught = signal; };
  std::signal(SIGINT, note);
  std::signal(SIGTERM, note);
  if (std::signal(SIGHUP, note) == SIG_IGN) std::signal(SIGHUP, SIG_IGN);
}

bool interrupted() { return caught != 0; }

void passOnInterruption() {
  if (caught == 0) return;
  std::signal(caught, SIG_DFL);
  std::raise(caught);
}

}  // namespace moonquake::cli
