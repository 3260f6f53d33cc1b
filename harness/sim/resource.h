#pragma once

#include <cstddef>
#include <list>
#include <memory>

#include "harness/sim/sim_process.h"

namespace moonquake::sim {

/// The base of all that a process owns: it is counted while it exists, and hears of signals.
class Resource {
 public:
  /// The field of the census that counts it, or null.
  using Counter = std::size_t Census::*;

  Resource(Process& process, Counter counter)
      : process_(process.shared_from_this()),
        counter_(counter),
        place_(process.resources_.insert(process.resources_.end(), this)) {
    if (counter_ != nullptr) ++(process_->census_.*counter_);
  }

  virtual ~Resource() {
    if (counter_ != nullptr) --(process_->census_.*counter_);
    process_->resources_.erase(place_);
  }

  Resource(const Resource&) = delete;
  Resource& operator=(const Resource&) = delete;

  /// These run none of the process's own code, so no resource comes or goes meanwhile.
  virtual void onThaw() {}
  virtual void onKill() {}

  Process& process() const { return *process_; }

 private:
  std::shared_ptr<Process> process_;
  Counter counter_;
  std::list<Resource*>::iterator place_;
};

}  // namespace moonquake::sim
