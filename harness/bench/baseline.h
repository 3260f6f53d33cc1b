// Baselines for the benchmarks. Each runs a case's batches without an engine: the same sizes,
// buffers and order, with plain system or driver calls.
#pragma once

#include <string_view>

#include "harness/bench/batch_timer.h"
#include "harness/bench/bench_case.h"

namespace moonquake::bench {

/// Returns "socket", "memcpy", "pwrite", "pread" or "cudaMemcpyAsync".
std::string_view baselineName(const BenchCase& bench_case);
PerfStats measureBaseline(const BenchCase& bench_case, Duration time);

// The rest of this file is for the baselines' implementations.

/// Warms up, and then calls `transfer` for each request and `wait` after each batch.
template <typename Transfer, typename Wait>
PerfStats timeTransfers(const BenchCase& bench_case, Duration time, Transfer transfer, Wait wait) {
  const std::vector<BufferLayout::OffsetPair> pairs = bench_case.layout().offsetPairs();
  std::size_t next = 0;
  const Closure batch = [&] {
    for (std::uint64_t i = 0; i < bench_case.batch; ++i) {
      transfer(pairs[next].from, pairs[next].to);
      if (++next == pairs.size()) next = 0;
    }
    wait();
  };
  BatchTimer().run(warmUpTimeFor(time), 0, batch);
  BatchTimer timer;
  timer.run(time, bench_case.batchesPerCycle(), batch);
  return timer.stats(bench_case);
}

/// One end's buffers. They are shared pages, like those of `allocateLocalMemory`, so that huge
/// pages favour neither the engine nor the baseline.
class BaselineMemory {
 public:
  BaselineMemory(const BufferLayout& layout, BufferRole role);
  ~BaselineMemory();

  BaselineMemory(const BaselineMemory&) = delete;
  BaselineMemory& operator=(const BaselineMemory&) = delete;

  std::span<std::byte> at(std::uint64_t offset) const { return {base_ + offset, layout_.size}; }
  void verify() const;

 private:
  const BufferLayout layout_;
  std::byte* base_;
};

PerfStats measureSocket(const BenchCase& bench_case, Duration time);
PerfStats measureCudaCopies(const BenchCase& bench_case, Duration time);

}  // namespace moonquake::bench
