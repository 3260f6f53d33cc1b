// An RDMA device that moves nothing and completes all work at once, so that what is left to measure
// is the engine.
#pragma once

#include <moonquake/verbs.h>

#include <memory>
#include <vector>

#include "harness/bench/bench_case.h"
#include "harness/bench/bench_node.h"

namespace moonquake::bench {

class NullDevice : public Verbs {
 public:
  static std::shared_ptr<NullDevice> create();

  /// Of all the work that has been posted.
  virtual std::uint64_t bytesPosted() const = 0;
};

/// Two engines in this process, connected over such devices, and one batch between them.
class NullRdmaPair {
 public:
  explicit NullRdmaPair(const Case& what);

  void transfer();
  /// Throws Broken unless the device was given every byte since the constructor. Returns how many.
  std::uint64_t finish() const;

 private:
  std::shared_ptr<NullDevice> device_ = NullDevice::create();
  Node near_;
  Node far_;
  Memory source_;
  Memory destination_;
  std::vector<Request> requests_;
  std::uint64_t batches_ = 0;
  std::uint64_t posted_before_ = 0;
};

}  // namespace moonquake::bench
