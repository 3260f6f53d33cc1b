// An RDMA device that moves no data and completes every work request at once, so that only the
// engine's cost is measured.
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

  /// The total length of all work requests that have been posted.
  virtual std::uint64_t bytesPosted() const = 0;
};

/// Two engines in this process, connected over null devices, and one batch to send between them.
class NullRdmaPair {
 public:
  explicit NullRdmaPair(const BenchCase& bench_case);

  void transfer();
  /// Returns the bytes transferred since construction. Throws CaseFailed unless all of them were
  /// posted to the device.
  std::uint64_t finish() const;

 private:
  std::shared_ptr<NullDevice> device_ = NullDevice::create();
  BenchNode initiator_;
  BenchNode target_;
  RegisteredMemory source_;
  RegisteredMemory destination_;
  std::vector<Request> requests_;
  std::uint64_t batches_ = 0;
  std::uint64_t posted_before_ = 0;
};

}  // namespace moonquake::bench
