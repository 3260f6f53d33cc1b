// Mounts that only the calling process sees. That process must be single-threaded.
#pragma once

#include <fcntl.h>
#include <linux/fuse.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstring>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "engine/util/child_process.h"
#include "engine/util/file_descriptor.h"

namespace moonquake::test {

inline bool enterMountNamespace() {
  const std::string uid_map = "0 " + std::to_string(getuid()) + " 1";
  const std::string gid_map = "0 " + std::to_string(getgid()) + " 1";
  const auto write_file = [](const char* path, const std::string& text) {
    return write(FileDescriptor(open(path, O_WRONLY)).fd(), text.data(), text.size()) > 0;
  };
  const bool unshared =
      unshare(CLONE_NEWNS) == 0 ||
      (unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 && write_file("/proc/self/uid_map", uid_map) &&
       write_file("/proc/self/setgroups", "deny") && write_file("/proc/self/gid_map", gid_map));
  return unshared && mount("none", "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0;
}

inline bool mountPrivately(const char* type, const std::string& folder, const char* options) {
  return enterMountNamespace() && mount("none", folder.c_str(), type, 0, options) == 0;
}

/// A FUSE file system in which every name is a file of 1 MiB. Its server is a child process, which
/// stops replying at the first read, and exits after 30 s.
class FuseMount {
 public:
  /// The server fails every write at or beyond this offset with EIO.
  static constexpr std::uint64_t kBadOffset = 512 << 10;

  /// The test and the server share this memory.
  struct SharedState {
    std::atomic<bool> stalls_writes{false};
    std::atomic<int> writes{0};  ///< Counts the writes that have reached the server.
    std::atomic<int> syncs{0};
  };

  /// With `kWriteBack`, a write completes in the page cache, and reaches the server at the next
  /// sync.
  enum class CacheMode : std::uint8_t { kNone, kWriteBack };

  FuseMount(const std::string& folder, CacheMode cache) : cache_(cache) {
    if (!enterMountNamespace()) return;
    const FileDescriptor device(open("/dev/fuse", O_RDWR | O_CLOEXEC));
    const std::string options =
        "rootmode=40000,user_id=0,group_id=0,fd=" + std::to_string(device.fd());
    if (mount("none", folder.c_str(), "fuse", 0, options.c_str()) != 0) return;
    server_ = ChildProcess::fork([&] { return serve(device.fd()); });
  }
  ~FuseMount() {
    server_.kill();
    munmap(state_, sizeof(SharedState));
  }
  FuseMount(const FuseMount&) = delete;
  FuseMount& operator=(const FuseMount&) = delete;

  bool mounted() const { return server_.pid() > 0; }
  bool serverAlive() const {
    // Go by the clock, since a dying server has already released its callers but is not yet a
    // zombie.
    return mounted() &&
           std::chrono::steady_clock::now() - start_ < std::chrono::seconds(kLifetimeSeconds);
  }
  SharedState& state() const { return *state_; }

 private:
  static constexpr unsigned kLifetimeSeconds = 30;

  static fuse_attr attributesOf(std::uint64_t node) {
    fuse_attr attributes{};
    attributes.ino = node;
    attributes.size = 1 << 20;
    attributes.nlink = 1;
    attributes.mode = (node == FUSE_ROOT_ID ? S_IFDIR : S_IFREG) | ACCESSPERMS;
    return attributes;
  }

  int serve(int device) const {
    alarm(kLifetimeSeconds);
    const bool cached = cache_ == CacheMode::kWriteBack;
    std::vector<fuse_in_header> buffer(std::size_t{1} << 15);
    const fuse_in_header& request = buffer.front();
    const auto reply = [&](int error, auto body) {
      const std::size_t size = error == 0 && !std::is_empty_v<decltype(body)> ? sizeof body : 0;
      fuse_out_header head{static_cast<std::uint32_t>(sizeof head + size), -error, request.unique};
      const std::array<iovec, 2> parts{{{&head, sizeof head}, {&body, size}}};
      std::ignore = writev(device, parts.data(), parts.size());
    };
    while (read(device, buffer.data(), buffer.size() * sizeof request) > 0 &&
           request.opcode != FUSE_READ) {
      if (request.opcode == FUSE_INIT) {
        reply(0, fuse_init_out{.major = FUSE_KERNEL_VERSION,
                               .minor = FUSE_KERNEL_MINOR_VERSION,
                               .flags = cached ? FUSE_WRITEBACK_CACHE : 0U});
      } else if (request.opcode == FUSE_LOOKUP) {
        reply(0, fuse_entry_out{.nodeid = 2, .attr = attributesOf(2)});
      } else if (request.opcode == FUSE_GETATTR || request.opcode == FUSE_SETATTR) {
        reply(0, fuse_attr_out{.attr = attributesOf(request.nodeid)});
      } else if (request.opcode == FUSE_OPEN) {
        reply(0, fuse_open_out{.open_flags = cached ? 0U : FOPEN_DIRECT_IO});
      } else if (request.opcode == FUSE_WRITE) {
        fuse_write_in write{};
        std::memcpy(&write, &buffer[1], sizeof write);
        ++state_->writes;
        while (state_->stalls_writes) usleep(1000);
        reply(write.offset < kBadOffset ? 0 : EIO, fuse_write_out{.size = write.size});
      } else if (request.opcode == FUSE_FSYNC) {
        ++state_->syncs;
        reply(0, std::tuple());
      } else {
        reply(ENOSYS, 0);
      }
    }
    return pause();
  }

  const CacheMode cache_;
  SharedState* const state_ = new (mmap(nullptr, sizeof(SharedState), PROT_READ | PROT_WRITE,
                                        MAP_SHARED | MAP_ANONYMOUS, -1, 0)) SharedState;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  ChildProcess server_;
};

}  // namespace moonquake::test
