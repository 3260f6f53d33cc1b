#include "engine/transports/intranode/shm/shm_imported_region.h"

#include <cstring>

#include "engine/platform/os/restartable_copy.h"

namespace moonquake::shm {
namespace {

// A debugger that single-steps aborts the sequence at every instruction, so it would never end.
constexpr int kMaxAbortsWithoutProgress = 32;

}  // namespace

bool MappedGrant::copy(Request::OpCode opcode, std::byte* local, std::uint64_t remote,
                       std::uint64_t length) const {
  std::byte* const mapped = memory_.data() + (remote - terms().base);
  std::byte* const to = opcode == Request::WRITE ? mapped : local;
  const std::byte* const from = opcode == Request::WRITE ? local : mapped;

  std::uint64_t done = 0;
  for (int aborts = 0; aborts < kMaxAbortsWithoutProgress;) {
    const int cpu = os::restartableCpu();
    if (cpu < 0) break;
    ledger().addCpu(cpu);
    const std::size_t copied =
        os::copyRestartably(to + done, from + done, length - done, cpu, condition());
    done += copied;
    if (done == length) return true;
    if (standing() != Standing::kGood) return false;
    aborts = copied == 0 ? aborts + 1 : 0;
  }

  if (!begin(nearby::CopyKind::kUnstoppable)) return false;
  std::memcpy(to + done, from + done, length - done);
  return end(nearby::CopyKind::kUnstoppable);
}

}  // namespace moonquake::shm
