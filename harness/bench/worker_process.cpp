#include "harness/bench/worker_process.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <stdexcept>

#include "harness/process/child_exit.h"

namespace moonquake::bench {
namespace {

constexpr char kErrorPrefix = '!';

}  // namespace

void LineSocket::sendLine(const std::string& line) const {
  const std::string text = line + "\n";
  // If the other end has exited, `receiveLine` reports that.
  send(socket_.fd(), text.data(), text.size(), MSG_NOSIGNAL);
}

std::string LineSocket::receiveLine() const {
  std::string line;
  for (char next = 0;; line += next) {
    if (read(socket_.fd(), &next, 1) != 1) throw std::runtime_error("a child process has died");
    if (next == '\n') break;
  }
  if (line.starts_with(kErrorPrefix)) throw std::runtime_error(line.substr(1));
  return line;
}

WorkerProcess::WorkerProcess(const std::function<void(const LineSocket&)>& work)
    : WorkerProcess(work, harness::makeSocketPair()) {}

WorkerProcess::WorkerProcess(const std::function<void(const LineSocket&)>& work,
                             std::pair<FileDescriptor, FileDescriptor> ends)
    : socket_(std::move(ends.first)),
      pid_(harness::forkChild(harness::checkFd(dup(STDERR_FILENO), "standard error"), SIGKILL)) {
  if (pid_ != 0) return;
  const LineSocket parent(std::move(ends.second));
  try {
    work(parent);
  } catch (const std::exception& error) {
    parent.sendLine(kErrorPrefix + std::string(error.what()));
    _exit(1);
  }
  _exit(0);
}

WorkerProcess::~WorkerProcess() {
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

}  // namespace moonquake::bench
