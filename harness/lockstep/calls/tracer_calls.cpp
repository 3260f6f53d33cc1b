#include "harness/lockstep/calls/tracer_calls.h"

#include <sys/ptrace.h>

#include <cerrno>

#include "harness/lockstep/calls/call_table.h"
#include "harness/lockstep/calls/processes.h"

namespace moonquake::lockstep {
namespace {

Thread* findTracee(int id) {
  Thread* thread = currentProcess().traces_parent ? findThread(id) : nullptr;
  return thread != nullptr && thread->process == currentProcess().parent ? thread : nullptr;
}

// A thread that the kernel has stopped could not take its turn.
long traceCall(long request, int id, long address, long data) {
  Thread* thread = findTracee(id);
  if (thread == nullptr) return currentProcess().traces_parent ? -ESRCH : -EPERM;
  const long result = raw(SYS_ptrace, request, thread->real_id, address, data);
  if (result == 0 && (request == PTRACE_ATTACH || request == PTRACE_DETACH))
    thread->suspended = request == PTRACE_ATTACH;
  return result;
}

}  // namespace

long waitForTracee(int id, int* status, int options) {
  const Thread* thread = findTracee(id);
  if (thread == nullptr) return -ECHILD;
  const long result = raw(SYS_wait4, thread->real_id, status, options, nullptr);
  return result > 0 ? id : result;
}

void addTracerCalls(CallTable& table) { table.add<traceCall>(SYS_ptrace); }

}  // namespace moonquake::lockstep
