// UCX and Mooncake skip a device unless its file is a character device that they may access. These
// functions may be called before any constructor has run, including a sanitizer's.
#include "faultproxy/soft_rdma/ibverbs_shim/device_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace moonquake::shim {
namespace {

[[gnu::noinline]] const char* redirectDeviceFile(const char* path) {
  const char* wanted = kDeviceFile.data();
  for (const char* given = path; given != nullptr && *given == *wanted; ++given, ++wanted) {
    if (*given == '\0') return "/dev/null";
  }
  return path;
}

}  // namespace

extern "C" int access(const char* path, int mode) noexcept {
  return faccessat(AT_FDCWD, redirectDeviceFile(path), mode, 0);
}

#if __GLIBC_PREREQ(2, 33) && defined(__LP64__)
extern "C" int stat(const char* path, struct stat* status) noexcept {
  return fstatat(AT_FDCWD, redirectDeviceFile(path), status, 0);
}

extern "C" int stat64(const char* path, struct stat64* status) noexcept {
  return fstatat64(AT_FDCWD, redirectDeviceFile(path), status, 0);
}

// A program that was built for an older glibc, as Python wheels are, calls these in place of those
// two.
extern "C" int __xstat(int /*version*/, const char* path, struct stat* status) noexcept {
  return stat(path, status);
}

extern "C" int __xstat64(int /*version*/, const char* path, struct stat64* status) noexcept {
  return stat64(path, status);
}
#endif

}  // namespace moonquake::shim
