#include "engine/transports/intranode/target/export_table.h"

#include "engine/util/text/errno_text.h"

namespace moonquake::intranode {

Status ExportTable::createOwnerPage() {
  FileDescriptor file;
  os::MemoryMapping page;
  Status status = os::createSharedFile("moonquake-owner-page", sizeof(ExportStatusPage), file);
  if (status.ok()) status = os::MemoryMapping::mapOwn(file, sizeof(ExportStatusPage), page);
  if (status.ok()) status = os::sealSharedFile(file, false);
  if (!status.ok()) return status;

  pthread_mutexattr_t attr;
  pthread_mutexattr_init(&attr);
  pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
  const int error = pthread_mutex_init(&page.as<ExportStatusPage>().liveness_mutex, &attr);
  pthread_mutexattr_destroy(&attr);
  if (error != 0) return Status::Unavailable("cannot make a robust mutex: " + errorText(error));
  file_ = std::move(file);
  owner_page_ = std::move(page);
  return {};
}

Status ExportTable::open() {
  const MutexLock lock(mutex_);
  return owner_page_ ? Status() : createOwnerPage();
}

Status ExportTable::add(std::uint64_t region, std::uint32_t& slot) {
  if (Status status = open(); !status.ok()) return status;
  const MutexLock lock(mutex_);
  if (const auto entry = slots_.find(region); entry != slots_.end()) {
    slot = entry->second;
    return {};
  }
  if (free_slots_.empty()) {
    if (slots_used_ == kSlotCount) return Status::TooManyRequests("too many buffers are shared");
    free_slots_.push_back(slots_used_++);
  }
  slot = free_slots_.back();
  free_slots_.pop_back();
  slots_[region] = slot;
  owner_page_.as<ExportStatusPage>().slots[slot] = region;
  return {};
}

std::optional<std::uint32_t> ExportTable::revoke(std::uint64_t region) {
  const MutexLock lock(mutex_);
  const auto entry = slots_.find(region);
  if (entry == slots_.end()) return std::nullopt;
  owner_page_.as<ExportStatusPage>().slots[entry->second] = 0;
  return entry->second;
}

void ExportTable::remove(std::uint64_t region) {
  const MutexLock lock(mutex_);
  if (const auto entry = slots_.extract(region)) free_slots_.push_back(entry.mapped());
}

bool ExportTable::empty() const {
  const MutexLock lock(mutex_);
  return slots_.empty();
}

std::uint32_t ExportTable::slotsUsed() const {
  const MutexLock lock(mutex_);
  return slots_used_;
}

int ExportTable::fd() const {
  const MutexLock lock(mutex_);
  return file_.fd();
}

ExportStatusPage& ExportTable::ownerPage() const {
  const MutexLock lock(mutex_);
  return owner_page_.as<ExportStatusPage>();
}

}  // namespace moonquake::intranode
