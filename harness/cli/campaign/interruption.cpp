#include "harness/cli/campaign/interruption.h"

#include <csignal>
#include <initializer_list>

namespace moonquake::cli {
namespace {

volatile std::sig_atomic_t caught = 0;

}  // namespace

void catchInterruptions() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    if (std::signal(signal, [](int number) { caught = number; }) == SIG_IGN) {
      std::signal(signal, SIG_IGN);
    }
  }
}

bool interrupted() { return caught != 0; }

void passOnInterruption() {
  if (caught == 0) return;
  std::signal(caught, SIG_DFL);
  std::raise(caught);
}

}  // namespace moonquake::cli
