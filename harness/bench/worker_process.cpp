#include "harness/bench/worker_process.h"

#include <sys/socket.h>
#include <unistd.h>

#include <stdexcept>

#include "harness/process/file_io.h"

namespace moonquake::bench {
namespace {

constexpr char kErrorPrefix = '!';

int runWorker(const std::function<void(const LineSocket&)>& work, const LineSocket& parent) {
  try {
    work(parent);
  } catch (const std::exception& error) {
    parent.sendLine(kErrorPrefix + std::string(error.what()));
    return 1;
  }
  return 0;
}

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
      child_(ChildProcess::fork([&] { return runWorker(work, LineSocket(std::move(ends.second))); },
                                {.output = STDERR_FILENO})) {}

}  // namespace moonquake::bench
