#include "engine/file/opener.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>

#include "engine/text/errno_text.h"

namespace moonquake::file {
namespace {

/// What the kernel reads and writes for one step, which may outlast the opening.
struct Lookup {
  std::string path;
  struct statx facts{};
};

Status openError(int error) {
  const bool missing = error == ENOENT || error == ENOTDIR;
  return {missing ? Status::Code::kNotFound : Status::Code::kUnavailable, errorText(error)};
}

}  // namespace

void Opener::open(const std::string& path, TimePoint deadline, OpenFileCallback done) {
  if (path.empty() || path.find('\0') != std::string::npos) {
    return done(Status::InvalidArgument("the path is empty, or holds a null byte"), nullptr);
  }
  if (Status status = ring_.open(); !status.ok()) return done(status, nullptr);
  const std::uint64_t number = ++begun_;
  auto timer = runtime_.network.makeTimer(
      [this, number] { finish(number, Status::Timeout("its file system did not answer")); });
  timer->arm(deadline);
  openings_.emplace(number, Opening{path, std::move(done), std::move(timer)});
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
  const char* path = lookup->path.c_str();
  const Step step = std::exchange(opening.step, Step::kWait);
  if (step == Step::kLook) {
    // To open a pipe or a device is already to act on it.
    return ring_.add(
        [&](io_uring_sqe* entry) {
          io_uring_prep_statx(entry, AT_FDCWD, path, 0, STATX_TYPE, &lookup->facts);
        },
        [this, number, lookup](int result) {
          const Status status =
              result < 0 ? openError(-result) : OpenFile::checkKind(lookup->facts.stx_mode);
          return status.ok() ? proceed(number, Step::kOpenToWrite) : finish(number, status);
        });
  }
  const bool writable = step == Step::kOpenToWrite;
  const int flags = (writable ? O_RDWR : O_RDONLY) | O_CLOEXEC | O_NOCTTY;
  ring_.add(
      [&](io_uring_sqe* entry) {
        io_uring_prep_openat(entry, AT_FDCWD, path, flags, 0);
        io_uring_sqe_set_flags(entry, IOSQE_ASYNC);
      },
      [this, number, lookup, writable](int result) { onOpened(number, result, writable); });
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
