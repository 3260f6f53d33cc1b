// A case's batches with no engine: the same sizes, buffers and order, by the plainest means.
#pragma once

#include <string_view>

#include "harness/bench/batch_timer.h"
#include "harness/bench/bench_case.h"

namespace moonquake::bench {

/// "socket", "memcpy", "pwrite", "pread" or "cudaMemcpyAsync".
std::string_view baselineName(const Case& what);
Figures measureBaseline(const Case& what, Duration time);

// For the files that implement those.

/// Warms up, and then calls `move` for each request and `wait` after each batch.
template <typename Move, typename Wait>
Figures timeMoves(const Case& what, Duration time, Move move, Wait wait) {
  const std::vector<Layout::Move> moves = what.layout().moves();
  std::size_t next = 0;
  const Closure batch = [&] {
    for (std::uint64_t i = 0; i < what.batch; ++i) {
      move(moves[next].from, moves[next].to);
      if (++next == moves.size()) next = 0;
    }
    wait();
  };
  Meter().run(warmUpFor(time), 0, batch);
  Meter meter;
  meter.run(time, what.cycle(), batch);
  return meter.figures(what);
}

/// Shared pages, as `allocateLocalMemory` gives, so that huge pages favour neither side.
class Pages {
 public:
  Pages(const Layout& layout, Role role);
  ~Pages();

  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;

  std::span<std::byte> at(std::uint64_t offset) const { return {base_ + offset, layout_.size}; }
  void verify() const;

 private:
  const Layout layout_;
  std::byte* base_;
};

Figures measureSocket(const Case& what, Duration time);
Figures measureCudaCopies(const Case& what, Duration time);

}  // namespace moonquake::bench
