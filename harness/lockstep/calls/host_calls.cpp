#include "harness/lockstep/calls/host_calls.h"

#include <linux/mempolicy.h>
#include <linux/rseq.h>
#include <sched.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cerrno>

#include "harness/lockstep/calls/call_table.h"

namespace moonquake::lockstep {
namespace {

long describeKernel(utsname* names) {
  *names = {"Linux", "", "6.1.0", "#1 SMP", "x86_64", "(none)"};
  kHostName.copy(names->nodename, kHostName.size());
  return 0;
}

long describeSystem(struct sysinfo* info) {
  *info = {.uptime = machine().now / kSecond,
           .totalram = kHostMemoryBytes,
           .freeram = kHostMemoryBytes / 2,
           .procs = 100,
           .mem_unit = 1};
  return 0;
}

long getAffinity(int /*thread*/, std::size_t size, std::uint64_t* mask) {
  if (size < sizeof *mask) return -EINVAL;
  *mask = (1 << kHostCpus) - 1;
  return sizeof *mask;
}

long getCpu(unsigned* cpu, unsigned* node) {
  if (cpu != nullptr) *cpu = 0;
  if (node != nullptr) *node = 0;
  return 0;
}

long getSchedulingParameters(int /*thread*/, sched_param* parameters) {
  *parameters = {};
  return 0;
}

// No thread ever changes its CPU, or is preempted between two instructions.
long registerRestartableSequences(rseq* area) {
  area->cpu_id_start = area->cpu_id = 0;
  return 0;
}

// The host has one NUMA node.
long getMemoryPolicy(int* mode, std::uint64_t* nodes, unsigned long max_node, void* /*address*/,
                     unsigned long flags) {
  if (mode != nullptr) *mode = 0;
  if (nodes == nullptr || max_node < 2) return 0;
  std::fill_n(nodes, (max_node + 62) / 64, 0);
  *nodes = (flags & MPOL_F_MEMS_ALLOWED) != 0 ? 1 : 0;
  return 0;
}

long movePages(int /*process*/, std::size_t count, void* /*pages*/, void* /*nodes*/, int* status) {
  std::fill_n(status, count, 0);
  return 0;
}

}  // namespace

long fillRandomly(void* buffer, std::size_t size) {
  for (std::size_t at = 0; at < size; at += sizeof(std::uint64_t)) {
    const std::uint64_t bits = currentThread().program_random.next();
    if (!lockstepCopy(static_cast<char*>(buffer) + at, &bits, std::min(sizeof bits, size - at)))
      return -EFAULT;
  }
  return static_cast<long>(size);
}

void addHostCalls(CallTable& table) {
  table.add<fillRandomly>(SYS_getrandom);
  table.add<describeKernel>(SYS_uname);
  table.add<describeSystem>(SYS_sysinfo);
  table.add<getAffinity>(SYS_sched_getaffinity);
  table.add<getCpu>(SYS_getcpu);
  table.add<getSchedulingParameters>(SYS_sched_getparam);
  table.add<registerRestartableSequences>(SYS_rseq);
  table.add<getMemoryPolicy>(SYS_get_mempolicy);
  table.add<movePages>(SYS_move_pages);
  table.addConstant<0>({SYS_sched_setaffinity, SYS_sched_setscheduler, SYS_sched_getscheduler,
                        SYS_sched_setparam, SYS_setpriority, SYS_set_mempolicy, SYS_mbind,
                        SYS_membarrier});
  table.addConstant<20>({SYS_getpriority});
  table.add<passThrough>({SYS_getuid,
                          SYS_geteuid,
                          SYS_getgid,
                          SYS_getegid,
                          SYS_getresuid,
                          SYS_getresgid,
                          SYS_getgroups,
                          SYS_setuid,
                          SYS_setgid,
                          SYS_setreuid,
                          SYS_setregid,
                          SYS_setresuid,
                          SYS_setresgid,
                          SYS_setgroups,
                          SYS_capget,
                          SYS_getrlimit,
                          SYS_setrlimit,
                          SYS_umask,
                          SYS_arch_prctl,
                          SYS_set_robust_list,
                          SYS_sched_get_priority_max,
                          SYS_sched_get_priority_min});
  // Programs do without these, as they must under Docker's default profile or on an older kernel.
  table.addConstant<-EPERM>({SYS_io_uring_setup, SYS_unshare, SYS_setns, SYS_mount,
                             SYS_perf_event_open, SYS_userfaultfd, SYS_personality});
  table.addConstant<-ENOSYS>({SYS_pidfd_open, SYS_openat2, SYS_copy_file_range, SYS_pkey_alloc});
}

}  // namespace moonquake::lockstep
