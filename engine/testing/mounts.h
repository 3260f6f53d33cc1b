// File systems that only the calling process sees. It must have one thread.
#pragma once

#include <fcntl.h>
#include <linux/fuse.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <array>
#include <chrono>
#include <csignal>
#include <string>
#include <tuple>
#include <vector>

#include "engine/system/descriptor.h"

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

/// Any name in it is a file. Its server answers nothing from the first read on, and dies after 30
/// s.
class HangingFuse {
 public:
  explicit HangingFuse(const std::string& folder) {
    if (!enterMountNamespace()) return;
    const os::Descriptor device(open("/dev/fuse", O_RDWR | O_CLOEXEC));
    const std::string options =
        "rootmode=40000,user_id=0,group_id=0,fd=" + std::to_string(device.fd());
    if (mount("none", folder.c_str(), "fuse", 0, options.c_str()) != 0) return;
    server_ = fork();
    if (server_ == 0) serve(device.fd());
  }
  ~HangingFuse() {
    if (!stillHangs()) return;
    kill(server_, SIGKILL);
    waitpid(server_, nullptr, 0);
  }
  HangingFuse(const HangingFuse&) = delete;
  HangingFuse& operator=(const HangingFuse&) = delete;

  bool mounted() const { return server_ > 0; }
  bool stillHangs() const {
    // A server that is dying has let its callers go, and is not yet a zombie.
    return mounted() &&
           std::chrono::steady_clock::now() - start_ < std::chrono::seconds(kLifeSeconds);
  }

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

  [[noreturn]] static void serve(int device) {
    alarm(kLifeSeconds);
    std::vector<fuse_in_header> room(std::size_t{1} << 15);
    const fuse_in_header& call = room.front();
    const auto answer = [&](int error, auto body) {
      const std::size_t size = error == 0 ? sizeof body : 0;
      fuse_out_header head{static_cast<std::uint32_t>(sizeof head + size), -error, call.unique};
      const std::array<iovec, 2> parts{{{&head, sizeof head}, {&body, size}}};
      std::ignore = writev(device, parts.data(), parts.size());
    };
    while (read(device, room.data(), room.size() * sizeof call) > 0 && call.opcode != FUSE_READ) {
      if (call.opcode == FUSE_INIT) {
        answer(0, fuse_init_out{.major = FUSE_KERNEL_VERSION, .minor = FUSE_KERNEL_MINOR_VERSION});
      } else if (call.opcode == FUSE_LOOKUP) {
        answer(0, fuse_entry_out{.nodeid = 2, .attr = attributesOf(2)});
      } else if (call.opcode == FUSE_GETATTR) {
        answer(0, fuse_attr_out{.attr = attributesOf(call.nodeid)});
      } else if (call.opcode == FUSE_OPEN) {
        answer(0, fuse_open_out{.open_flags = FOPEN_DIRECT_IO});
      } else {
        answer(ENOSYS, 0);
      }
    }
    pause();
    _exit(0);
  }

  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  pid_t server_ = 0;
};

}  // namespace moonquake::test
