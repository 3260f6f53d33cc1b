#include "faultproxy/network_faults/shared_counters.h"

#include <moonquake/env.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include <array>

namespace moonquake {

struct SharedCounters::Segment {
  std::uint64_t token;
  std::array<std::uint64_t, kSize> counters;
};

void SharedCounters::Detach::operator()(Segment* segment) const { shmdt(segment); }

SharedCounters SharedCounters::create() {
  SharedCounters shared;
  const int id = shmget(IPC_PRIVATE, sizeof(Segment), SHM_NORESERVE | 0600);
  if (id < 0) return shared;
  shared.map(id);
  shmctl(id, IPC_RMID, nullptr);
  if (!shared.segment_) return shared;
  shared.handle_ = {id, Env::system()->random()};
  shared.segment_->token = shared.handle_.token;
  return shared;
}

SharedCounters SharedCounters::attach(const Handle& handle) {
  shmid_ds status{};
  if (handle.id < 0 || shmctl(handle.id, IPC_STAT, &status) != 0) return {};
  if (status.shm_segsz != sizeof(Segment)) return {};
  SharedCounters shared;
  shared.map(handle.id);
  if (!shared.segment_ || shared.segment_->token != handle.token) return {};
  shared.handle_ = handle;
  return shared;
}

std::uint64_t* SharedCounters::find(std::size_t index) const {
  return segment_ && index < kSize ? &segment_->counters[index] : nullptr;
}

void SharedCounters::map(int id) {
  // `shmat` fails with the same value as `mmap`.
  if (void* address = shmat(id, nullptr, 0); address != MAP_FAILED) {
    segment_.reset(static_cast<Segment*>(address));
  }
}

}  // namespace moonquake
