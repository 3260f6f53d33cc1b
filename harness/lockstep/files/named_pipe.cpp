#include "harness/lockstep/files/named_pipe.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <string_view>

#include "harness/lockstep/files/file.h"
#include "harness/lockstep/scheduler/scheduler.h"

namespace moonquake::lockstep {
namespace {

/// Everyone who has the FIFO open in one direction shares one File.
File* findPipeEnd(const FifoName& name, bool reads) {
  for (const auto& [id, process] : machine().processes) {
    for (File* file : process->files) {
      if (file != nullptr && file->fifo == name && socketOf(*file).cannot_send == reads)
        return file;
    }
  }
  return nullptr;
}

long openPipeEnd(const FifoName& name, bool reads, int flags) {
  if (File* end = findPipeEnd(name, reads)) return addDescriptor(*end, flags);
  Socket end = newSocket(AF_UNSPEC, SOCK_STREAM);
  end.cannot_send = reads;
  end.cannot_receive = true;
  const long fd = openFile(std::move(end), flags);
  if (fd >= 0) fileOf(fd)->fifo = name;
  return fd;
}

void joinPipeEnds(File& reader, File& writer) {
  join(reader, writer);
  socketOf(reader).cannot_receive = false;
  notify(reader, EPOLLOUT);
  notify(writer, EPOLLOUT);
}

// The other end may have been closed again by the time that this thread runs.
long awaitOtherEnd(File& end) {
  socketOf(end).state = Socket::State::kUnconnected;
  while (socketOf(end).state == Socket::State::kUnconnected) {
    if (const long error = awaitFile(end, EPOLLOUT, false)) return error;
  }
  return 0;
}

}  // namespace

std::optional<long> openIfNamedPipe(int folder, const char* path, int flags) {
  // Those paths name descriptors, and so pipes from outside the session.
  const std::string_view text = path;
  if (text.starts_with("/proc/") || text.starts_with("/dev/fd/") || text.starts_with("/dev/std"))
    return std::nullopt;
  struct stat status{};
  if ((flags & (O_PATH | O_DIRECTORY | O_EXCL)) != 0 ||
      raw(SYS_newfstatat, folder, path, &status, 0) != 0 || !S_ISFIFO(status.st_mode)) {
    return std::nullopt;
  }
  if ((flags & O_ACCMODE) == O_RDWR)
    return unsupported("a FIFO that is opened for both directions");

  const FifoName name{status.st_dev, status.st_ino};
  const bool reads = (flags & O_ACCMODE) == O_RDONLY;
  const bool blocks = (flags & O_NONBLOCK) == 0;
  File* const other = findPipeEnd(name, !reads);
  if (other == nullptr && !reads && !blocks) return -ENXIO;
  const long fd = openPipeEnd(name, reads, flags);
  if (fd < 0) return fd;
  File& end = *fileOf(fd);
  end.nonblocking = !blocks;
  if (other != nullptr) joinPipeEnds(reads ? end : *other, reads ? *other : end);
  const long error = other == nullptr && blocks ? awaitOtherEnd(end) : 0;
  if (error == 0) return fd;
  setFile(currentProcess(), fd, nullptr);
  raw(SYS_close, fd);
  return error;
}

}  // namespace moonquake::lockstep
