#include "harness/bench/worker_process.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <stdexcept>

#include "harness/process/child_exit.h"

namespace moonquake::bench {
namespace {

constexpr char kLastWords = '!';

}  // namespace

void Link::say(const std::string& line) const {
  const std::string text = line + "\n";
  // If the other end has gone, `hear` tells.
  send(socket_.get(), text.data(), text.size(), MSG_NOSIGNAL);
}

std::string Link::hear() const {
  std::string line;
  for (char next = 0;; line += next) {
    if (read(socket_.get(), &next, 1) != 1) throw std::runtime_error("a child process has died");
    if (next == '\n') break;
  }
  if (line.starts_with(kLastWords)) throw std::runtime_error(line.substr(1));
  return line;
}

Child::Child(const std::function<void(const Link&)>& work)
    : Child(work, harness::Descriptor::socketPair()) {}

Child::Child(const std::function<void(const Link&)>& work,
             std::pair<harness::Descriptor, harness::Descriptor> ends)
    : link_(std::move(ends.first)),
      pid_(harness::forkChild({dup(STDERR_FILENO), "standard error"}, SIGKILL)) {
  if (pid_ != 0) return;
  const Link parent(std::move(ends.second));
  try {
    work(parent);
  } catch (const std::exception& error) {
    parent.say(kLastWords + std::string(error.what()));
    _exit(1);
  }
  _exit(0);
}

Child::~Child() {
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

}  // namespace moonquake::bench
