#include "harness/lockstep/runtime/attach.h"

#include <sys/mman.h>

#include "harness/lockstep/calls/dispatch_control.h"
#include "harness/lockstep/runtime/runtime_scope.h"
#include "harness/lockstep/runtime/traps.h"
#include "harness/lockstep/runtime/vdso.h"

namespace moonquake::lockstep {

long mapSharedMemory() {
  const long result = raw(SYS_mmap, kSharedAddress, kSharedBytes, PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_NORESERVE | MAP_FIXED_NOREPLACE, kSharedMemoryFd, 0);
  if (result < 0) return result;
  return raw(SYS_madvise, kSharedAddress, kSharedBytes, MADV_DONTDUMP);
}

std::string_view attachProcess(void (*print_stack)()) {
  if (patchVdso() != 0) return "write to the vDSO";
  Process& process = currentProcess();
  local_state = {true, process.id, &process.signals_from_outside, print_stack};
  installTraps();
  if (startTrapping() != 0) return "use Syscall User Dispatch";
  leaveRuntime();
  return {};
}

}  // namespace moonquake::lockstep
