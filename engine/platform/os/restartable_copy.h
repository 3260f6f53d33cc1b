// A copy that cannot continue once its thread has left its CPU, for whatever reason. It runs in a
// restartable sequence (rseq), which the kernel aborts at every preemption, stop and signal.
//
// Another process can therefore end such copies without the cooperation of the one that makes them.
// It makes their condition false, and then runs on each CPU that they may be on.
#pragma once

#include <atomic>
#include <bitset>
#include <cstddef>
#include <cstdint>

namespace moonquake::os {

inline constexpr std::size_t kMaxCpus = 8192;
using CpuSet = std::bitset<kMaxCpus>;

/// The condition holds while `word` equals `expected` and `flag` is not zero.
struct RseqCopyPrecondition {
  const std::atomic<std::uint64_t>& word;
  std::uint64_t expected;
  const std::atomic<std::uint32_t>& flag;
};

/// Returns the calling thread's CPU, or -1 if it cannot make restartable copies. Those need x86-64,
/// and a C library that has registered the thread with the kernel, as glibc does from 2.35.
int restartableCpu();

/// Copies nothing unless the condition holds and the thread is on `cpu`, which `restartableCpu`
/// returned. Returns how many leading bytes it had copied when it finished or was aborted.
std::size_t copyRestartably(std::byte* to, const std::byte* from, std::size_t length, int cpu,
                            const RseqCopyPrecondition& condition);

/// Runs the calling thread on each CPU in turn, and leaves its affinity changed. Returns the CPUs
/// that it was able to run on. On those, every restartable copy that began before the call has
/// ended.
CpuSet preemptCpus(const CpuSet& cpus);

}  // namespace moonquake::os
