#include "harness/lockstep/calls/path_calls.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <algorithm>
#include <cerrno>
#include <charconv>

#include "harness/lockstep/calls/call_table.h"
#include "harness/lockstep/calls/proc_files.h"
#include "harness/lockstep/calls/processes.h"
#include "harness/lockstep/files/file.h"
#include "harness/lockstep/files/named_pipe.h"

namespace moonquake::lockstep {
namespace {

/// These lie in the session's overlay folder instead, which session/host_overlay.cpp fills.
constexpr auto kOverlaidPaths = std::to_array<std::string_view>(
    {"/sys", "/dev", kTemporaryFolder, "/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/sys",
     "/proc/net", "/proc/self/ns/net", "/proc/loadavg", "/etc/nsswitch.conf", "/etc/gai.conf",
     "/etc/host.conf", "/etc/hosts", "/etc/resolv.conf", "/etc/machine-id"});

/// These stay the host's.
constexpr auto kCommonDevices = std::to_array<std::string_view>(
    {"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/pts",
     "/dev/ptmx", "/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr"});

bool isWithin(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/');
}

/// Takes a number off the front of `text`. Returns -1 if there is none.
int takeNumber(std::string_view& text) {
  int number = -1;
  text.remove_prefix(std::from_chars(text.begin(), text.end(), number).ptr - text.begin());
  return number;
}

/// Returns the emulated file that a path such as /dev/stdout names, or null.
File* fileNamedBy(std::string_view path) {
  int fd = 0;
  for (const std::string_view name : {"/dev/stdin", "/dev/stdout", "/dev/stderr"}) {
    if (path == name) return fileOf(fd);
    ++fd;
  }
  for (const std::string_view folder : {"/dev/fd/", "/proc/self/fd/"}) {
    if (!path.starts_with(folder)) continue;
    path.remove_prefix(folder.size());
    return fileOf(takeNumber(path));
  }
  return nullptr;
}

/// `Paths` are the positions of the arguments that are paths.
template <int... Paths>
long passWithHostPaths() {
  Call& call = *currentThread().call;
  const auto original = call.args;
  const std::array<HostPath, sizeof...(Paths)> paths{
      HostPath(reinterpret_cast<const char*>(call.args[Paths]))...};
  auto path = paths.begin();
  ((call.args[Paths] = asWord(path++->get())), ...);
  const long result = passThrough();
  call.args = original;
  return result;
}

long openAt(int folder, const char* path, int flags, int mode) {
  if (path == nullptr) return -EFAULT;
  const std::string_view name = path;
  if (name == "/dev/urandom" || name == "/dev/random") return openFile(RandomDevice{}, flags);
  if (File* file = fileNamedBy(name)) return addDescriptor(*file, flags);
  if (const auto generated = openProcFile(name, flags)) return *generated;
  const HostPath host_path(path);
  if (const auto end = openIfNamedPipe(folder, host_path.get(), flags)) return *end;
  const long fd = raw(SYS_openat, folder, host_path.get(), flags, mode);
  if (fd >= 0) setFile(currentProcess(), fd, nullptr);
  return fd;
}

long openPath(const char* path, int flags, int mode) { return openAt(AT_FDCWD, path, flags, mode); }

long statAt(int folder, const char* path, struct stat* status, int flags) {
  const long result = raw(SYS_newfstatat, folder, HostPath(path).get(), status, flags);
  const File* file = path == nullptr || *path == '\0' ? fileOf(folder) : nullptr;
  if (result == 0 && file != nullptr) {
    status->st_mode = modeOf(*file);
    if (file->permissions) status->st_mode = (status->st_mode & S_IFMT) | *file->permissions;
    status->st_ino = file->inode;
    status->st_dev = status->st_rdev = status->st_size = status->st_blocks = 0;
    status->st_blksize = 4096;
  }
  return result;
}

long statDescriptor(int fd, struct stat* status) { return statAt(fd, "", status, AT_EMPTY_PATH); }

/// Copies an entry of a folder in /proc as the session shows it, and returns its length. The
/// session's own descriptors are left out, and its processes and threads have their virtual ids.
long copyProcEntry(const dirent64& entry, char* to) {
  std::string_view rest = entry.d_name;
  const int number = takeNumber(rest);
  if (entry.d_type == DT_LNK && isReserved(number) && rest.empty()) return 0;
  const Thread* thread = entry.d_type == DT_DIR && rest.empty() ? findThread(number) : nullptr;
  Text<NAME_MAX> name;
  thread != nullptr ? name << thread->id : name << entry.d_name;
  constexpr std::size_t kHeaderBytes = offsetof(dirent64, d_name);
  const std::size_t length = (kHeaderBytes + name.view().size() + 8) / 8 * 8;
  lockstepCopy(to, &entry, kHeaderBytes);
  lockstepCopy(to + kHeaderBytes, name.data(), name.view().size() + 1);
  reinterpret_cast<dirent64*>(to)->d_reclen = length;
  return static_cast<long>(length);
}

/// Each file system has an order of its own. Only what one call returns is sorted, which for the C
/// library's buffer is about a thousand entries.
long readSortedEntries(char* buffer) {
  const long size = passThrough();
  if (size <= 0) return size;
  const SharedVector<char> copy(buffer, buffer + size);
  SharedVector<const dirent64*> entries;
  for (long at = 0; at < size; at += entries.back()->d_reclen)
    entries.push_back(reinterpret_cast<const dirent64*>(&copy[at]));
  std::ranges::sort(entries, {},
                    [](const dirent64* entry) { return std::string_view(entry->d_name); });
  for (const dirent64* entry : entries) {
    lockstepCopy(buffer, entry, entry->d_reclen);
    buffer += entry->d_reclen;
  }
  return size;
}

long readFolder(int fd, char* buffer, std::size_t size) {
  if (struct statfs system{};
      raw(SYS_fstatfs, fd, &system) != 0 || system.f_type != PROC_SUPER_MAGIC)
    return readSortedEntries(buffer);
  for (alignas(dirent64) std::array<char, 1024> entries{};;) {
    // A longer id makes an entry of 24 bytes one of 32.
    const long read =
        raw(SYS_getdents64, fd, entries.data(), std::min(entries.size(), size / 4 * 3));
    long kept = 0;
    for (long at = 0; at < read;) {
      const auto& entry = *reinterpret_cast<dirent64*>(entries.data() + at);
      kept += copyProcEntry(entry, buffer + kept);
      at += entry.d_reclen;
    }
    if (read <= 0 || kept > 0) return read <= 0 ? read : kept;
  }
}

// The sanitizers use the older call, whose entries have their type last and not before the name.
long readFolderInOldFormat(int fd, char* buffer, std::size_t size) {
  const long read = readFolder(fd, buffer, size);
  for (long at = 0; at < read;) {
    const long end = at + reinterpret_cast<dirent64*>(buffer + at)->d_reclen;
    std::rotate(buffer + at + offsetof(dirent64, d_type), buffer + at + offsetof(dirent64, d_name),
                buffer + end);
    at = end;
  }
  return read;
}

}  // namespace

HostPath::HostPath(const char* path) : path_(path) {
  if (path == nullptr || *path != '/') return;
  std::string_view rest = path;
  const auto contains_path = [&](std::string_view folder) { return isWithin(rest, folder); };
  if (std::ranges::any_of(kOverlaidPaths, contains_path) &&
      std::ranges::none_of(kCommonDevices, contains_path)) {
    path_ = (changed_ << machine().overlay.view() << rest).data();
    return;
  }
  if (!rest.starts_with("/proc/")) return;
  // Each part that is a virtual id becomes the real one.
  while (!rest.empty()) {
    const std::string_view part = rest.substr(0, rest.find('/', 1));
    rest.remove_prefix(part.size());
    std::string_view digits = part.substr(1);
    const int id = takeNumber(digits);
    const Process* process = findProcess(id);
    const Thread* thread = process == nullptr && id >= kFirstId ? findThread(id) : nullptr;
    if (process != nullptr || thread != nullptr) {
      changed_ << "/" << (process != nullptr ? process->real_id : thread->real_id);
    } else {
      changed_ << part;
    }
  }
  path_ = changed_.data();
}

void addPathCalls(CallTable& table) {
  table.add<openAt>(SYS_openat);
  table.add<openPath>(SYS_open);
  table.add<statAt>(SYS_newfstatat);
  table.add<statDescriptor>(SYS_fstat);
  table.add<readFolder>(SYS_getdents64);
  table.add<readFolderInOldFormat>(SYS_getdents);
  table.add<passWithHostPaths<0>>(
      {SYS_stat,      SYS_lstat,     SYS_access,    SYS_readlink, SYS_mkdir,  SYS_rmdir,
       SYS_unlink,    SYS_chdir,     SYS_chmod,     SYS_chown,    SYS_lchown, SYS_truncate,
       SYS_statfs,    SYS_creat,     SYS_utime,     SYS_utimes,   SYS_mknod,  SYS_getxattr,
       SYS_lgetxattr, SYS_listxattr, SYS_llistxattr});
  table.add<passWithHostPaths<1>>({SYS_statx, SYS_faccessat, SYS_faccessat2, SYS_readlinkat,
                                   SYS_mkdirat, SYS_unlinkat, SYS_fchmodat, SYS_fchownat,
                                   SYS_utimensat, SYS_mknodat, SYS_symlink});
  table.add<passWithHostPaths<2>>(SYS_symlinkat);
  table.add<passWithHostPaths<0, 1>>({SYS_rename, SYS_link});
  table.add<passWithHostPaths<1, 3>>({SYS_renameat, SYS_renameat2, SYS_linkat});
  table.add<passThrough>(SYS_getcwd);
}

}  // namespace moonquake::lockstep
