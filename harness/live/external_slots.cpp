#include "harness/live/external_slots.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <sstream>

#include "harness/process/posix_util.h"

namespace moonquake::live {
namespace {

// This asks the kernel rather than the engine, so that the checkers see what the application would.
FileDescriptor fileMappedAt(pid_t pid, std::uint64_t address) {
  std::ifstream maps(fmt::format("/proc/{}/maps", pid));
  const std::string start = fmt::format("{:x}-", address);
  std::string line;
  while (std::getline(maps, line) && !line.starts_with(start)) continue;
  std::string skipped;
  std::string device;
  ino_t inode = 0;
  std::istringstream(line) >> skipped >> skipped >> skipped >> device >> inode;

  for (const int fd : harness::numericEntries(fmt::format("/proc/{}/fd", pid))) {
    const std::string path = fmt::format("/proc/{}/fd/{}", pid, fd);
    struct stat info{};
    if (stat(path.c_str(), &info) == 0 && info.st_ino == inode &&
        fmt::format("{:02x}:{:02x}", major(info.st_dev), minor(info.st_dev)) == device) {
      return harness::checkFd(open(path.c_str(), O_RDWR | O_CLOEXEC), path);
    }
  }
  errno = ENOENT;
  harness::throwErrno("a node's engine has allocated memory that the harness cannot map");
}

}  // namespace

ExternalSlots::~ExternalSlots() {
  removeFile();
  if (mapping_ != nullptr) munmap(mapping_, original_.size());
}

void ExternalSlots::moveToEngineMemory(std::span<std::byte> original, pid_t pid,
                                       std::uint64_t address) {
  mapAndCopy(original, fileMappedAt(pid, address));
}

void ExternalSlots::moveToFile(std::span<std::byte> original, const std::string& path) {
  const FileDescriptor file =
      harness::checkFd(open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600), path);
  path_ = path;
  errno = posix_fallocate(file.fd(), 0, static_cast<off_t>(original.size()));
  if (errno != 0) harness::throwErrno("cannot fill " + path);
  mapAndCopy(original, file);
}

void ExternalSlots::mapAndCopy(std::span<std::byte> original, const FileDescriptor& file) {
  void* start = mmap(nullptr, original.size(), PROT_READ | PROT_WRITE, MAP_SHARED, file.fd(), 0);
  if (start == MAP_FAILED) harness::throwErrno("cannot map a node's slots");
  madvise(start, original.size(), MADV_DONTFORK);
  std::ranges::copy(original, static_cast<std::byte*>(start));
  mapping_ = static_cast<std::byte*>(start);
  original_ = original;
}

void ExternalSlots::moveBack() {
  removeFile();
  if (mapping_ == nullptr) return;
  std::copy_n(mapping_, original_.size(), original_.data());
  munmap(std::exchange(mapping_, nullptr), original_.size());
  original_ = {};
}

void ExternalSlots::removeFile() {
  if (!path_.empty()) unlink(std::exchange(path_, {}).c_str());
}

}  // namespace moonquake::live
