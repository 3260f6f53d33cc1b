// A forked worker process, and a socket that carries lines of text between it and its parent.
#pragma once

#include <functional>
#include <string>
#include <utility>

#include "engine/util/child_process.h"
#include "engine/util/file_descriptor.h"

namespace moonquake::bench {

class LineSocket {
 public:
  explicit LineSocket(FileDescriptor socket) : socket_(std::move(socket)) {}

  void sendLine(const std::string& line) const;
  /// Throws std::runtime_error if the other end has exited, with its error message if it sent one.
  std::string receiveLine() const;

 private:
  FileDescriptor socket_;
};

/// Runs a function in a forked process. The destructor kills that process.
class WorkerProcess {
 public:
  /// If `work` starts an engine, this process must not yet have started an engine or CUDA.
  explicit WorkerProcess(const std::function<void(const LineSocket&)>& work);

  const LineSocket& socket() const { return socket_; }

 private:
  WorkerProcess(const std::function<void(const LineSocket&)>& work,
                std::pair<FileDescriptor, FileDescriptor> ends);

  LineSocket socket_;
  ChildProcess child_;
};

}  // namespace moonquake::bench
