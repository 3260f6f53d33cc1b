// A copy that cannot go on after its thread has left its CPU, for whatever reason: it runs in a
// restartable sequence (rseq), which the kernel aborts at every preemption, stop and signal.
//
// So another process can end such copies with no help from the one that makes them. It changes a
// word of their condition, and then runs on each CPU that they may be on.
#pragma once

#include <atomic>
#include <bitset>
#include <cstddef>
#include <cstdint>

namespace moonquake::os {

inline constexpr std::size_t kMaxCpus = 8192;
using CpuSet = std::bitset<kMaxCpus>;

/// It holds while `word` equals `expected` and `flag` is not zero.
struct CopyCondition {
  const std::atomic<std::uint64_t>& word;
  std::uint64_t expected;
  const std::atomic<std::uint32_t>& flag;
};

/// The calling thread's CPU, or -1 if it cannot make restartable copies. Those need x86-64, and a C
/// library that has registered the thread with the kernel, as glibc does from 2.35.
int restartableCpu();

/// Copies nothing unless the condition holds and the thread is on `cpu`, which `restartableCpu`
/// gave. Returns how many of the first bytes it had copied when it finished or was aborted.
std::size_t copyRestartably(std::byte* to, const std::byte* from, std::size_t length, int cpu,
                            const CopyCondition& condition);

/// Runs the calling thread on each CPU in turn, and leaves its affinity changed. Returns the CPUs
/// that it was allowed on: there, every restartable copy that began before the call has ended.
CpuSet preemptCpus(const CpuSet& cpus);

}  // namespace moonquake::os
