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

/// What the kernel reads and writes for one step, which may outlast the opening.
struct Lookup {
  std::string path;
  std::shared_ptr<const os::Descriptor> folder{};
  struct statx facts{};
  open_how how{};
};

Status outsideRoot() {
  return Status::InvalidArgument("it lies outside the folder that transports/io_uring/root names");
}

/// What follows `root` in `path`. The kernel judges the `..` and the links in that.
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

void Opener::open(const std::string& path, const std::string& root, TimePoint deadline,
                  OpenFileCallback done) {
  if (path.empty() || path.find('\0') != std::string::npos) {
    return done(Status::InvalidArgument("the path is empty, or holds a null byte"), nullptr);
  }
  const std::optional<std::string> below_root = root.empty() ? path : pathBelow(root, path);
  if (!below_root) return done(outsideRoot(), nullptr);
  if (Status status = ring_.open(); !status.ok()) return done(status, nullptr);
  const std::uint64_t number = ++begun_;
  auto timer = runtime_.network.makeTimer(
      [this, number] { finish(number, Status::Timeout("its file system did not answer")); });
  timer->arm(deadline);
  openings_.emplace(
      number, Opening{path, std::move(done), std::move(timer), Step::kLook, root, *below_root});
  proceed(number, Step::kLook);
}

void Opener::advance() {
  for (auto& [number, opening] : openings_) {
    if (opening.step != Step::kWait && ring_.hasRoom()) start(number, opening);
  }
}

void Opener::proceed(std::uint64_t number, Step step) {
  const auto opening = openings_.find(number);
  if (opening == openings_.end()) return;
  opening->second.step = step;
  if (ring_.hasRoom()) start(number, opening->second);
}

void Opener::start(std::uint64_t number, Opening& opening) {
  const auto lookup = std::make_shared<Lookup>(Lookup{opening.path});
  const Step step = std::exchange(opening.step, Step::kWait);
  if (step == Step::kLook) {
    const Step next = opening.root.empty() ? Step::kOpenToWrite : Step::kOpenRoot;
    // To open a pipe or a device is already to act on it.
    return ring_.add(
        [&](io_uring_sqe* entry) {
          io_uring_prep_statx(entry, AT_FDCWD, lookup->path.c_str(), 0, STATX_TYPE, &lookup->facts);
        },
        [this, number, lookup, next](int result) {
          const Status status =
              result < 0 ? openError(-result) : OpenFile::checkKind(lookup->facts.stx_mode);
          return status.ok() ? proceed(number, next) : finish(number, status);
        });
  }

  const bool writable = step == Step::kOpenToWrite;
  if (step == Step::kOpenRoot) {
    lookup->path = opening.root;
    lookup->how.flags = O_PATH | O_DIRECTORY | O_CLOEXEC;
  } else {
    lookup->path = opening.below_root;
    lookup->folder = opening.root_folder;
    lookup->how.flags = (writable ? O_RDWR : O_RDONLY) | O_CLOEXEC | O_NOCTTY;
    if (lookup->folder) lookup->how.resolve = RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS;
  }
  ring_.add(
      [&](io_uring_sqe* entry) {
        io_uring_prep_openat2(entry, lookup->folder ? lookup->folder->fd() : AT_FDCWD,
                              lookup->path.c_str(), &lookup->how);
        io_uring_sqe_set_flags(entry, IOSQE_ASYNC);
      },
      [this, number, lookup, step, writable](int result) {
        if (step == Step::kOpenRoot) return onRootOpened(number, result);
        // The kernel could not rule out that a rename elsewhere let `..` escape.
        if (result == -EAGAIN && lookup->folder) return proceed(number, step);
        onOpened(number, result, writable);
      });
}

void Opener::onRootOpened(std::uint64_t number, int result) {
  if (result < 0) return finish(number, openError(-result));
  auto folder = std::make_shared<const os::Descriptor>(result);
  if (const auto opening = openings_.find(number); opening != openings_.end()) {
    opening->second.root_folder = std::move(folder);
  }
  proceed(number, Step::kOpenToWrite);
}

void Opener::onOpened(std::uint64_t number, int result, bool writable) {
  if (writable &&
      (result == -EACCES || result == -EPERM || result == -EROFS || result == -ETXTBSY)) {
    return proceed(number, Step::kOpenToRead);
  }
  std::shared_ptr<const OpenFile> file;
  const Status status =
      result < 0 ? openError(-result) : OpenFile::adopt(os::Descriptor(result), writable, file);
  finish(number, status, file);
}

void Opener::finish(std::uint64_t number, const Status& status,
                    const std::shared_ptr<const OpenFile>& file) {
  if (const auto opening = openings_.extract(number)) opening.mapped().done(status, file);
}

void Opener::failAll(const Status& why) {
  // Later, since a transport is stopped under its locks.
  for (auto& [number, opening] : std::exchange(openings_, {})) {
    runtime_.network.post([done = std::move(opening.done), why] { done(why, nullptr); });
  }
}

}  // namespace moonquake::file
