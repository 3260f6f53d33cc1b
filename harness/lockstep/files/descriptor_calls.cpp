// The calls that copy, close and control descriptors, of emulated and of real files alike.
#include <fcntl.h>
#include <linux/close_range.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "harness/lockstep/calls/call_table.h"
#include "harness/lockstep/files/file.h"
#include "harness/lockstep/scheduler/scheduler.h"

namespace moonquake::lockstep {
namespace {

long closeCall(int fd) {
  if (isReserved(fd)) return -EBADF;
  if (fileOf(fd) != nullptr) setFile(currentProcess(), fd, nullptr);
  return passThrough();
}

long closeRange(unsigned first, unsigned last, unsigned flags) {
  if (first > last) return -EINVAL;
  Process& process = currentProcess();
  if ((flags & CLOSE_RANGE_CLOEXEC) == 0) {
    for (std::size_t fd = first; fd <= last && fd < process.files.size(); ++fd)
      setFile(process, fd, nullptr);
  }
  const unsigned below = kSharedMemoryFd - 1;
  const unsigned above = kReservedFdsEnd;
  if (first <= below) raw(SYS_close_range, first, std::min(last, below), flags);
  return last >= above ? raw(SYS_close_range, std::max(first, above), last, flags) : 0;
}

long duplicate(int fd) {
  const long copy = passThrough();
  if (copy >= 0) setFile(currentProcess(), copy, fileOf(fd));
  return copy;
}

long duplicateTo(int fd, int target) { return isReserved(target) ? -EBUSY : duplicate(fd); }

/// The holder of the lock can only release it in its own turn.
template <typename TryLock>
long lockInTurns(TryLock try_lock) {
  for (;;) {
    const long result = try_lock();
    if (result != -EAGAIN && result != -EACCES) return result;
    if (block(WaitReason::kSleep, machine().now + kMillisecond) == WaitResult::kInterrupted)
      return kRestartAfterSignal;
  }
}

long lockFile(int fd, int operation) {
  if ((operation & LOCK_NB) != 0) return passThrough();
  return lockInTurns([&] { return raw(SYS_flock, fd, operation | LOCK_NB); });
}

long controlDescriptor(int fd, int command, long argument) {
  if (isReserved(fd)) return -EBADF;
  if (command == F_DUPFD || command == F_DUPFD_CLOEXEC) return duplicate(fd);
  if (command == F_SETLKW || command == F_OFD_SETLKW) {
    const int try_command = command == F_SETLKW ? F_SETLK : F_OFD_SETLK;
    return lockInTurns([&] { return raw(SYS_fcntl, fd, try_command, argument); });
  }
  File* file = fileOf(fd);
  if (file == nullptr || command == F_GETFD || command == F_SETFD) return passThrough();
  const auto* socket = kindOf<Socket>(file);
  const bool is_pipe = socket != nullptr && socket->isPipe();
  switch (command) {
    case F_GETFL:
      return (!is_pipe              ? O_RDWR
              : socket->cannot_send ? O_RDONLY
                                    : O_WRONLY) |
             (file->nonblocking ? O_NONBLOCK : 0);
    case F_SETFL:
      if ((argument & O_ASYNC) != 0) return unsupported("O_ASYNC");
      file->nonblocking = (argument & O_NONBLOCK) != 0;
      return 0;
    case F_GETPIPE_SZ:
    case F_SETPIPE_SZ:
      return is_pipe ? static_cast<long>(capacityOf(*socket)) : -EBADF;
    default:
      return -EINVAL;
  }
}

long controlDevice(int fd, unsigned request, int* argument) {
  File* file = fileOf(fd);
  if (file == nullptr || request == FIOCLEX || request == FIONCLEX) return passThrough();
  if (request == FIONBIO) {
    file->nonblocking = *argument != 0;
    return 0;
  }
  auto* socket = kindOf<Socket>(file);
  return socket != nullptr ? controlSocket(*socket, request, argument) : -ENOTTY;
}

long changeMode(int fd, unsigned mode) {
  File* file = fileOf(fd);
  if (file == nullptr) return passThrough();
  file->permissions = mode & ALLPERMS;
  // The two ends of a pipe are one inode.
  if (const auto* pipe = kindOf<Socket>(file);
      pipe != nullptr && pipe->isPipe() && pipe->peer != nullptr)
    pipe->peer->permissions = file->permissions;
  return 0;
}

/// For the calls that make sense only on a real file.
template <long Error>
long passIfReal(int fd) {
  return fileOf(fd) != nullptr ? Error : passThrough();
}

}  // namespace

void addDescriptorCalls(CallTable& table) {
  table.add<closeCall>(SYS_close, Observed::kOnEmulatedFile);
  table.add<closeRange>(SYS_close_range);
  table.add<duplicate>(SYS_dup);
  table.add<duplicateTo>({SYS_dup2, SYS_dup3});
  table.add<controlDescriptor>(SYS_fcntl);
  table.add<controlDevice>(SYS_ioctl);
  table.add<changeMode>(SYS_fchmod);
  table.add<lockFile>(SYS_flock);
  table.add<passIfReal<-ESPIPE>>({SYS_lseek, SYS_pread64, SYS_pwrite64, SYS_preadv, SYS_pwritev,
                                  SYS_preadv2, SYS_pwritev2, SYS_fadvise64, SYS_fallocate});
  table.add<passIfReal<-EINVAL>>({SYS_ftruncate, SYS_fsync, SYS_fdatasync, SYS_sendfile, SYS_fchown,
                                  SYS_fchdir, SYS_fstatfs, SYS_fgetxattr, SYS_flistxattr});
  table.add<passThrough>(SYS_memfd_create);
}

}  // namespace moonquake::lockstep
