#include "engine/platform/os/close_on_fork.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <mutex>
#include <vector>

#include "engine/util/file_descriptor.h"

namespace moonquake::os {
namespace {

/// The mutex is held while a descriptor is opened or closed, and across `fork`, so a child finds
/// each descriptor either marked or closed.
struct CloseOnForkTable {
  std::mutex mutex;
  std::vector<bool> marked;  ///< Indexed by descriptor.

  void replaceAll() {
    for (int fd = 0; std::cmp_less(fd, marked.size()); ++fd) {
      if (!marked[fd]) continue;
      const FileDescriptor placeholder(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
      if (!placeholder || dup3(placeholder.fd(), fd, O_CLOEXEC) < 0) ::close(fd);
      // A daemon may close every descriptor, reuse the numbers and fork again.
      marked[fd] = false;
    }
  }
};

/// The table is never destroyed, since an engine's threads may still run while the program exits.
CloseOnForkTable& closeOnForkTable() {
  static auto& table = *new CloseOnForkTable;
  [[maybe_unused]] static const int kForkHandlers =
      pthread_atfork([] { table.mutex.lock(); }, [] { table.mutex.unlock(); },
                     [] {
                       table.replaceAll();
                       table.mutex.unlock();
                     });
  return table;
}

}  // namespace

CloseOnForkDescriptor::CloseOnForkDescriptor(const std::function<int()>& open) {
  CloseOnForkTable& table = closeOnForkTable();
  const std::lock_guard lock(table.mutex);
  fd_ = open();
  if (fd_ < 0) return;
  if (std::cmp_greater_equal(fd_, table.marked.size())) table.marked.resize(fd_ + 1);
  table.marked[fd_] = true;
}

CloseOnForkDescriptor::~CloseOnForkDescriptor() {
  if (fd_ < 0) return;
  CloseOnForkTable& table = closeOnForkTable();
  const std::lock_guard lock(table.mutex);
  table.marked[fd_] = false;
  ::close(fd_);
}

}  // namespace moonquake::os
