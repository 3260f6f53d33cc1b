#include "harness/bench/baseline.h"

#include <sys/mman.h>

#include <cstring>

#include "harness/bench/case_target.h"

namespace moonquake::bench {
namespace {

PerfStats measureMemcpy(const BenchCase& bench_case, Duration time) {
  const BaselineMemory source(bench_case.layout(), BufferRole::kSource);
  const BaselineMemory destination(bench_case.layout(), BufferRole::kDestination);
  const auto copy = [&](std::uint64_t from, std::uint64_t to) {
    std::memcpy(destination.at(to).data(), source.at(from).data(), bench_case.size);
    // The barrier keeps the compiler from dropping a copy that the next one repeats.
    asm volatile("" ::: "memory");
  };
  const PerfStats stats = timeTransfers(bench_case, time, copy, [] {});
  destination.verify();
  return stats;
}

PerfStats measureFileCalls(const BenchCase& bench_case, Duration time) {
  const BaselineMemory memory(
      bench_case.layout(), bench_case.isWrite() ? BufferRole::kSource : BufferRole::kDestination);
  ScratchFile file;
  fillPattern(file, bench_case.layout(),
              bench_case.isWrite() ? BufferRole::kDestination : BufferRole::kSource);
  const auto call = [&](std::uint64_t from, std::uint64_t to) {
    if (bench_case.isWrite()) return file.writeAt(to, memory.at(from));
    file.readAt(from, memory.at(to));
  };
  const PerfStats stats = timeTransfers(bench_case, time, call, [] {});
  bench_case.isWrite() ? verifyPattern(file, bench_case.layout()) : memory.verify();
  return stats;
}

}  // namespace

BaselineMemory::BaselineMemory(const BufferLayout& layout, BufferRole role)
    : layout_(layout),
      base_(static_cast<std::byte*>(mmap(nullptr, layout.bytes(), PROT_READ | PROT_WRITE,
                                         MAP_SHARED | MAP_ANONYMOUS, -1, 0))) {
  if (base_ == MAP_FAILED) harness::throwErrno("no memory for the baseline");
  HostBufferAccessor storage(base_);
  fillPattern(storage, layout, role);
}

BaselineMemory::~BaselineMemory() { munmap(base_, layout_.bytes()); }

void BaselineMemory::verify() const {
  HostBufferAccessor storage(base_);
  bench::verifyPattern(storage, layout_);
}

std::string_view baselineName(const BenchCase& bench_case) {
  if (bench_case.transport == TransportChoice::kTcp) return "socket";
  if (bench_case.transport == TransportChoice::kFile)
    return bench_case.isWrite() ? "pwrite" : "pread";
  return bench_case.transport == TransportChoice::kCuda ? "cudaMemcpyAsync" : "memcpy";
}

PerfStats measureBaseline(const BenchCase& bench_case, Duration time) {
  if (bench_case.transport == TransportChoice::kTcp) return measureSocket(bench_case, time);
  if (bench_case.transport == TransportChoice::kFile) return measureFileCalls(bench_case, time);
  return bench_case.transport == TransportChoice::kCuda ? measureCudaCopies(bench_case, time)
                                                        : measureMemcpy(bench_case, time);
}

}  // namespace moonquake::bench
