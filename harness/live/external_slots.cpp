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

#include "harness/process/folder.h"

namespace moonquake::live {
namespace {

// The kernel is asked, and not the engine, so the checkers see what the application would.
harness::Descriptor fileMappedAt(pid_t process, std::uint64_t address) {
  std::ifstream maps(fmt::format("/proc/{}/maps", process));
  const std::string start = fmt::format("{:x}-", address);
  std::string line;
  while (std::getline(maps, line) && !line.starts_with(start)) continue;
  std::string skipped;
  std::string device;
  ino_t inode = 0;
  std::istringstream(line) >> skipped >> skipped >> skipped >> device >> inode;

  for (const int fd : harness::numbersIn(fmt::format("/proc/{}/fd", process))) {
    const std::string path = fmt::format("/proc/{}/fd/{}", process, fd);
    struct stat facts{};
    if (stat(path.c_str(), &facts) == 0 && facts.st_ino == inode &&
        fmt::format("{:02x}:{:02x}", major(facts.st_dev), minor(facts.st_dev)) == device) {
      return {open(path.c_str(), O_RDWR | O_CLOEXEC), path};
    }
  }
  errno = ENOENT;
  harness::throwErrno("a node's engine has allocated memory that the harness cannot map");
}

}  // namespace

Annex::~Annex() {
  removeFile();
  if (view_ != nullptr) munmap(view_, home_.size());
}

void Annex::follow(std::span<std::byte> home, pid_t process, std::uint64_t address) {
  view(home, fileMappedAt(process, address));
}

void Annex::publish(std::span<std::byte> home, const std::string& path) {
  const harness::Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600),
                                 path);
  path_ = path;
  errno = posix_fallocate(file.get(), 0, static_cast<off_t>(home.size()));
  if (errno != 0) harness::throwErrno("cannot fill " + path);
  view(home, file);
}

void Annex::view(std::span<std::byte> home, const harness::Descriptor& file) {
  void* start = mmap(nullptr, home.size(), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (start == MAP_FAILED) harness::throwErrno("cannot map a node's slots");
  madvise(start, home.size(), MADV_DONTFORK);
  std::ranges::copy(home, static_cast<std::byte*>(start));
  view_ = static_cast<std::byte*>(start);
  home_ = home;
}

void Annex::vacate() {
  removeFile();
  if (view_ == nullptr) return;
  std::copy_n(view_, home_.size(), home_.data());
  munmap(std::exchange(view_, nullptr), home_.size());
  home_ = {};
}

void Annex::removeFile() {
  if (!path_.empty()) unlink(std::exchange(path_, {}).c_str());
}

}  // namespace moonquake::live
