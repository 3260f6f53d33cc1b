#include "harness/bench/baseline.h"

#include <sys/mman.h>

#include <cstring>

#include "harness/bench/case_target.h"

namespace moonquake::bench {
namespace {

Figures measureMemcpy(const Case& what, Duration time) {
  const Pages source(what.layout(), Role::kSource);
  const Pages destination(what.layout(), Role::kDestination);
  const auto copy = [&](std::uint64_t from, std::uint64_t to) {
    std::memcpy(destination.at(to).data(), source.at(from).data(), what.size);
    // Or the compiler may drop a copy that the next one repeats.
    asm volatile("" ::: "memory");
  };
  const Figures figures = timeMoves(what, time, copy, [] {});
  destination.verify();
  return figures;
}

Figures measureFileCalls(const Case& what, Duration time) {
  const Pages memory(what.layout(), what.writes() ? Role::kSource : Role::kDestination);
  ScratchFile file;
  paint(file, what.layout(), what.writes() ? Role::kDestination : Role::kSource);
  const auto call = [&](std::uint64_t from, std::uint64_t to) {
    if (what.writes()) return file.put(to, memory.at(from));
    file.get(from, memory.at(to));
  };
  const Figures figures = timeMoves(what, time, call, [] {});
  what.writes() ? verify(file, what.layout()) : memory.verify();
  return figures;
}

}  // namespace

Pages::Pages(const Layout& layout, Role role)
    : layout_(layout),
      base_(static_cast<std::byte*>(mmap(nullptr, layout.bytes(), PROT_READ | PROT_WRITE,
                                         MAP_SHARED | MAP_ANONYMOUS, -1, 0))) {
  if (base_ == MAP_FAILED) harness::throwErrno("no memory for the baseline");
  HostSurface surface(base_);
  paint(surface, layout, role);
}

Pages::~Pages() { munmap(base_, layout_.bytes()); }

void Pages::verify() const {
  HostSurface surface(base_);
  bench::verify(surface, layout_);
}

std::string_view baselineName(const Case& what) {
  if (what.path == Path::kTcp) return "socket";
  if (what.path == Path::kFile) return what.writes() ? "pwrite" : "pread";
  return what.path == Path::kCuda ? "cudaMemcpyAsync" : "memcpy";
}

Figures measureBaseline(const Case& what, Duration time) {
  if (what.path == Path::kTcp) return measureSocket(what, time);
  if (what.path == Path::kFile) return measureFileCalls(what, time);
  return what.path == Path::kCuda ? measureCudaCopies(what, time) : measureMemcpy(what, time);
}

}  // namespace moonquake::bench
