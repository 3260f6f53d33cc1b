#include "engine/transports/intranode/shm/shm_imported_region.h"

#include <cstring>

#include "engine/platform/os/restartable_copy.h"

namespace moonquake::shm {
namespace {

// A single-stepping debugger aborts the restartable sequence at every instruction, so without a
// limit the copy would never end.
constexpr int kMaxAbortsWithoutProgress = 32;

}  // namespace

bool ShmImportedRegion::copy(Request::OpCode opcode, std::byte* local, std::uint64_t remote,
                             std::uint64_t length) const {
  std::byte* const mapped = memory_.data() + (remote - info().base);
  std::byte* const to = opcode == Request::WRITE ? mapped : local;
  const std::byte* const from = opcode == Request::WRITE ? local : mapped;

  std::uint64_t done = 0;
  for (int aborts = 0; aborts < kMaxAbortsWithoutProgress;) {
    const int cpu = os::restartableCpu();
    if (cpu < 0) break;
    sessionPage().addCpu(cpu);
    const std::size_t copied =
        os::copyRestartably(to + done, from + done, length - done, cpu, copyCondition());
    done += copied;
    if (done == length) return true;
    if (validity() != Validity::kValid) return false;
    aborts = copied == 0 ? aborts + 1 : 0;
  }

  if (!beginCopy(intranode::CopyAbortability::kUnstoppable)) return false;
  std::memcpy(to + done, from + done, length - done);
  return endCopy(intranode::CopyAbortability::kUnstoppable);
}

}  // namespace moonquake::shm
