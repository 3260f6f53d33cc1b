// A forked process that does not outlive this object, and lines of text to and from it.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>

#include "harness/process/checked_fd.h"

namespace moonquake::bench {

class Link {
 public:
  explicit Link(harness::Descriptor socket) : socket_(std::move(socket)) {}

  void say(const std::string& line) const;
  /// Throws std::runtime_error if the other end has gone, with its reason if it gave one.
  std::string hear() const;

 private:
  harness::Descriptor socket_;
};

class Child {
 public:
  /// If `work` starts an engine, this process must have none yet, nor have started CUDA.
  explicit Child(const std::function<void(const Link&)>& work);
  ~Child();

  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  const Link& link() const { return link_; }

 private:
  Child(const std::function<void(const Link&)>& work,
        std::pair<harness::Descriptor, harness::Descriptor> ends);

  Link link_;
  pid_t pid_ = 0;
};

}  // namespace moonquake::bench
