#include "harness/lockstep/calls/system_v_calls.h"

#include <sys/shm.h>

#include <algorithm>
#include <cerrno>

#include "harness/lockstep/calls/call_table.h"

namespace moonquake::lockstep {
namespace {

long getSegment(int key, std::size_t size, int flags) {
  auto& segments = machine().segments;
  if (key != IPC_PRIVATE) {
    const auto found = std::ranges::find(segments, key, &SystemVSegment::key);
    if (found != segments.end()) {
      if ((flags & IPC_CREAT) != 0 && (flags & IPC_EXCL) != 0) return -EEXIST;
      return size <= found->size ? found - segments.begin() : -EINVAL;
    }
    if ((flags & IPC_CREAT) == 0) return -ENOENT;
  }
  const long real_id = raw(SYS_shmget, IPC_PRIVATE, size, flags);
  if (real_id < 0) return real_id;
  segments.push_back({static_cast<int>(real_id), key, size, currentProcess().id});
  return std::ssize(segments) - 1;
}

long controlSegment(int id, int command, shmid_ds* status) {
  if (command == IPC_INFO) return std::min(passThrough(), 0L);
  if (realSegmentId(id) < 0 || command == SHM_INFO || command == SHM_STAT) return -EINVAL;
  SystemVSegment& segment = machine().segments[id];
  if (const long error = raw(SYS_shmctl, segment.real_id, command, status)) return error;
  if (command == IPC_RMID) {
    segment.key = IPC_PRIVATE;
    segment.removed = true;
  } else if (command == IPC_STAT) {
    status->shm_perm.__key = segment.key;
    status->shm_perm.__seq = 0;
    status->shm_cpid = status->shm_lpid = segment.creator;
    status->shm_atime = status->shm_dtime = status->shm_ctime = 0;
  }
  return 0;
}

}  // namespace

int realSegmentId(int id) {
  const auto& segments = machine().segments;
  return id >= 0 && id < std::ssize(segments) ? segments[id].real_id : -1;
}

void removeSegments() {
  for (const SystemVSegment& segment : machine().segments) {
    if (!segment.removed) raw(SYS_shmctl, segment.real_id, IPC_RMID, nullptr);
  }
}

void addSystemVCalls(CallTable& table) {
  table.add<getSegment>(SYS_shmget);
  table.add<controlSegment>(SYS_shmctl);
}

}  // namespace moonquake::lockstep
