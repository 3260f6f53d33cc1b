#include "engine/transports/file/file_opener.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <optional>

#include "engine/util/text/errno_text.h"

namespace moonquake::file {
namespace {

/// The memory that the kernel reads and writes during one step. It may outlive its PendingOpen.
struct OpenSyscallArgs {
  std::string path;
  std::shared_ptr<const FileDescriptor> folder{};
  struct statx info{};
  open_how how{};
};

Status outsideRoot() {
  return Status::InvalidArgument("it lies outside the folder that transports/io_uring/root names");
}

/// Returns the part of `path` that follows `root`. The kernel checks any `..` and symbolic links in
/// it.
std::optional<std::string> pathBelow(std::filesystem::path root,
                                     const std::filesystem::path& path) {
  if (!root.has_filename()) root = root.parent_path();
  auto [in_root, part] = std::mismatch(root.begin(), root.end(), path.begin(), path.end());
  if (in_root != root.end()) return std::nullopt;
  std::filesystem::path rest = ".";
  for (; part != path.end(); ++part) rest /= *part;
  return rest.string();
}

Status openError(int error) {
  if (error == EXDEV) return outsideRoot();
  const bool missing = error == ENOENT || error == ENOTDIR;
  return {missing ? Status::Code::kNotFound : Status::Code::kUnavailable, errorText(error)};
}

}  // namespace

void FileOpener::open(const std::string& path, const std::string& root, TimePoint deadline,
                      OpenFileCallback done) {
  if (path.empty() || path.find('\0') != std::string::npos) {
    return done(Status::InvalidArgument("the path is empty, or holds a null byte"), nullptr);
  }
  const std::optional<std::string> below_root = root.empty() ? path : pathBelow(root, path);
  if (!below_root) return done(outsideRoot(), nullptr);
  if (Status status = ring_.open(); !status.ok()) return done(status, nullptr);
  const std::uint64_t number = ++last_number_;
  auto timer = runtime_.network.makeTimer(
      [this, number] { finish(number, Status::Timeout("its file system did not answer")); });
  timer->arm(deadline);
  pending_opens_.emplace(
      number, PendingOpen{path, std::move(done), std::move(timer), Step::kStat, root, *below_root});
  proceed(number, Step::kStat);
}

void FileOpener::advance() {
  for (auto& [number, pending] : pending_opens_) {
    if (pending.step != Step::kWait && ring_.hasRoom()) start(number, pending);
  }
}

void FileOpener::proceed(std::uint64_t number, Step step) {
  const auto pending = pending_opens_.find(number);
  if (pending == pending_opens_.end()) return;
  pending->second.step = step;
  if (ring_.hasRoom()) start(number, pending->second);
}

void FileOpener::start(std::uint64_t number, PendingOpen& pending) {
  const auto args = std::make_shared<OpenSyscallArgs>(OpenSyscallArgs{pending.path});
  const Step step = std::exchange(pending.step, Step::kWait);
  if (step == Step::kStat) {
    const Step next = pending.root.empty() ? Step::kOpenToWrite : Step::kOpenRoot;
    // Check the file's type first, since merely opening a pipe or a device has side effects.
    return ring_.add(
        [&](io_uring_sqe* sqe) {
          io_uring_prep_statx(sqe, AT_FDCWD, args->path.c_str(), 0, STATX_TYPE, &args->info);
        },
        [this, number, args, next](int result) {
          const Status status =
              result < 0 ? openError(-result) : OpenFile::checkFileType(args->info.stx_mode);
          return status.ok() ? proceed(number, next) : finish(number, status);
        });
  }

  const bool writable = step == Step::kOpenToWrite;
  if (step == Step::kOpenRoot) {
    args->path = pending.root;
    args->how.flags = O_PATH | O_DIRECTORY | O_CLOEXEC;
  } else {
    args->path = pending.below_root;
    args->folder = pending.root_folder;
    args->how.flags = (writable ? O_RDWR : O_RDONLY) | O_CLOEXEC | O_NOCTTY;
    if (args->folder) args->how.resolve = RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS;
  }
  ring_.add(
      [&](io_uring_sqe* sqe) {
        io_uring_prep_openat2(sqe, args->folder ? args->folder->fd() : AT_FDCWD, args->path.c_str(),
                              &args->how);
        io_uring_sqe_set_flags(sqe, IOSQE_ASYNC);
      },
      [this, number, args, step, writable](int result) {
        if (step == Step::kOpenRoot) return onRootOpened(number, result);
        // EAGAIN means that the kernel could not rule out that a concurrent rename let `..` escape.
        if (result == -EAGAIN && args->folder) return proceed(number, step);
        onOpened(number, result, writable);
      });
}

void FileOpener::onRootOpened(std::uint64_t number, int result) {
  if (result < 0) return finish(number, openError(-result));
  auto folder = std::make_shared<const FileDescriptor>(result);
  if (const auto pending = pending_opens_.find(number); pending != pending_opens_.end()) {
    pending->second.root_folder = std::move(folder);
  }
  proceed(number, Step::kOpenToWrite);
}

void FileOpener::onOpened(std::uint64_t number, int result, bool writable) {
  if (writable &&
      (result == -EACCES || result == -EPERM || result == -EROFS || result == -ETXTBSY)) {
    return proceed(number, Step::kOpenToRead);
  }
  std::shared_ptr<const OpenFile> file;
  const Status status =
      result < 0 ? openError(-result) : OpenFile::adopt(FileDescriptor(result), writable, file);
  finish(number, status, file);
}

void FileOpener::finish(std::uint64_t number, const Status& status,
                        const std::shared_ptr<const OpenFile>& file) {
  if (const auto pending = pending_opens_.extract(number)) pending.mapped().done(status, file);
}

void FileOpener::failAll(const Status& why) {
  // The callbacks are posted, since a transport is stopped while its locks are held.
  for (auto& [number, pending] : std::exchange(pending_opens_, {})) {
    runtime_.network.post([done = std::move(pending.done), why] { done(why, nullptr); });
  }
}

}  // namespace moonquake::file
