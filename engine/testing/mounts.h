// File systems that only the calling process sees. It must have one thread.
#pragma once

#include <fcntl.h>
#include <linux/fuse.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstring>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "engine/platform/os/file_descriptor.h"

namespace moonquake::test {

inline bool enterMountNamespace() {
  const std::string as_myself = "0 " + std::to_string(getuid()) + " 1";
  const std::string as_my_group = "0 " + std::to_string(getgid()) + " 1";
  const auto tell = [](const char* path, const std::string& text) {
    return write(os::Descriptor(open(path, O_WRONLY)).fd(), text.data(), text.size()) > 0;
  };
  const bool apart =
      unshare(CLONE_NEWNS) == 0 ||
      (unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 && tell("/proc/self/uid_map", as_myself) &&
       tell("/proc/self/setgroups", "deny") && tell("/proc/self/gid_map", as_my_group));
  return apart && mount("none", "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0;
}

inline bool mountApart(const char* type, const std::string& folder, const char* options) {
  return enterMountNamespace() && mount("none", folder.c_str(), type, 0, options) == 0;
}

/// Any name in it is a file of 1 MiB. Its server is another process, which dies after 30 s, and
/// answers nothing from the first read on.
class Fuse {
 public:
  /// The server refuses what the kernel writes back from this offset on.
  static constexpr std::uint64_t kBadOffset = 512 << 10;

  /// What a test shares with the server.
  struct State {
    std::atomic<bool> stalls_writes{false};
    std::atomic<int> writes{0};  ///< That have reached it.
    std::atomic<int> syncs{0};
  };

  /// With `kWriteBack`, a write ends in the page cache, and reaches the server at the next sync.
  enum class Cache : std::uint8_t { kNone, kWriteBack };

  Fuse(const std::string& folder, Cache cache) : cache_(cache) {
    if (!enterMountNamespace()) return;
    const os::Descriptor device(open("/dev/fuse", O_RDWR | O_CLOEXEC));
    const std::string options =
        "rootmode=40000,user_id=0,group_id=0,fd=" + std::to_string(device.fd());
    if (mount("none", folder.c_str(), "fuse", 0, options.c_str()) != 0) return;
    server_ = fork();
    if (server_ == 0) serve(device.fd());
  }
  ~Fuse() {
    if (serves()) {
      kill(server_, SIGKILL);
      waitpid(server_, nullptr, 0);
    }
    munmap(state_, sizeof(State));
  }
  Fuse(const Fuse&) = delete;
  Fuse& operator=(const Fuse&) = delete;

  bool mounted() const { return server_ > 0; }
  bool serves() const {
    // A server that is dying has let its callers go, and is not yet a zombie.
    return mounted() &&
           std::chrono::steady_clock::now() - start_ < std::chrono::seconds(kLifeSeconds);
  }
  State& state() const { return *state_; }

 private:
  static constexpr unsigned kLifeSeconds = 30;

  static fuse_attr attributesOf(std::uint64_t node) {
    fuse_attr attributes{};
    attributes.ino = node;
    attributes.size = 1 << 20;
    attributes.nlink = 1;
    attributes.mode = (node == FUSE_ROOT_ID ? S_IFDIR : S_IFREG) | ACCESSPERMS;
    return attributes;
  }

  [[noreturn]] void serve(int device) const {
    alarm(kLifeSeconds);
    const bool cached = cache_ == Cache::kWriteBack;
    std::vector<fuse_in_header> room(std::size_t{1} << 15);
    const fuse_in_header& call = room.front();
    const auto answer = [&](int error, auto body) {
      const std::size_t size = error == 0 && !std::is_empty_v<decltype(body)> ? sizeof body : 0;
      fuse_out_header head{static_cast<std::uint32_t>(sizeof head + size), -error, call.unique};
      const std::array<iovec, 2> parts{{{&head, sizeof head}, {&body, size}}};
      std::ignore = writev(device, parts.data(), parts.size());
    };
    while (read(device, room.data(), room.size() * sizeof call) > 0 && call.opcode != FUSE_READ) {
      if (call.opcode == FUSE_INIT) {
        answer(0, fuse_init_out{.major = FUSE_KERNEL_VERSION,
                                .minor = FUSE_KERNEL_MINOR_VERSION,
                                .flags = cached ? FUSE_WRITEBACK_CACHE : 0U});
      } else if (call.opcode == FUSE_LOOKUP) {
        answer(0, fuse_entry_out{.nodeid = 2, .attr = attributesOf(2)});
      } else if (call.opcode == FUSE_GETATTR || call.opcode == FUSE_SETATTR) {
        answer(0, fuse_attr_out{.attr = attributesOf(call.nodeid)});
      } else if (call.opcode == FUSE_OPEN) {
        answer(0, fuse_open_out{.open_flags = cached ? 0U : FOPEN_DIRECT_IO});
      } else if (call.opcode == FUSE_WRITE) {
        fuse_write_in write{};
        std::memcpy(&write, &room[1], sizeof write);
        ++state_->writes;
        while (state_->stalls_writes) usleep(1000);
        answer(write.offset < kBadOffset ? 0 : EIO, fuse_write_out{.size = write.size});
      } else if (call.opcode == FUSE_FSYNC) {
        ++state_->syncs;
        answer(0, std::tuple());
      } else {
        answer(ENOSYS, 0);
      }
    }
    pause();
    _exit(0);
  }

  const Cache cache_;
  State* const state_ =
      new (mmap(nullptr, sizeof(State), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0))
          State;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  pid_t server_ = 0;
};

}  // namespace moonquake::test
