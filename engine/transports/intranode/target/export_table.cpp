#include "engine/transports/intranode/target/export_table.h"

#include "engine/util/text/errno_text.h"

namespace moonquake::nearby {

Status Listings::makeBoard() {
  os::Descriptor file;
  os::Mapping board;
  Status status = os::createSharedFile("moonquake-board", sizeof(Board), file);
  if (status.ok()) status = os::Mapping::ofOwn(file, sizeof(Board), board);
  if (status.ok()) status = os::sealSharedFile(file, false);
  if (!status.ok()) return status;

  pthread_mutexattr_t robust;
  pthread_mutexattr_init(&robust);
  pthread_mutexattr_setpshared(&robust, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
  const int error = pthread_mutex_init(&board.as<Board>().pulse, &robust);
  pthread_mutexattr_destroy(&robust);
  if (error != 0) return Status::Unavailable("cannot make a robust mutex: " + errorText(error));
  file_ = std::move(file);
  board_ = std::move(board);
  return {};
}

Status Listings::add(std::uint64_t region, std::uint32_t& slot) {
  const Lock lock(mutex_);
  if (!board_) {
    if (Status status = makeBoard(); !status.ok()) return status;
  }
  if (const auto listed = slots_.find(region); listed != slots_.end()) {
    slot = listed->second;
    return {};
  }
  if (free_slots_.empty()) {
    if (slots_used_ == kSlotCount) return Status::TooManyRequests("too many buffers are shared");
    free_slots_.push_back(slots_used_++);
  }
  slot = free_slots_.back();
  free_slots_.pop_back();
  slots_[region] = slot;
  board_.as<Board>().slots[slot] = region;
  return {};
}

std::optional<std::uint32_t> Listings::revoke(std::uint64_t region) {
  const Lock lock(mutex_);
  const auto listed = slots_.find(region);
  if (listed == slots_.end()) return std::nullopt;
  board_.as<Board>().slots[listed->second] = 0;
  return listed->second;
}

void Listings::remove(std::uint64_t region) {
  const Lock lock(mutex_);
  if (const auto listed = slots_.extract(region)) free_slots_.push_back(listed.mapped());
}

bool Listings::empty() const {
  const Lock lock(mutex_);
  return slots_.empty();
}

std::uint32_t Listings::slotsUsed() const {
  const Lock lock(mutex_);
  return slots_used_;
}

int Listings::fd() const {
  const Lock lock(mutex_);
  return file_.fd();
}

Board& Listings::board() const {
  const Lock lock(mutex_);
  return board_.as<Board>();
}

}  // namespace moonquake::nearby
