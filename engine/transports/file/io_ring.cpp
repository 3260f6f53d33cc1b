#include "engine/transports/file/io_ring.h"

#include <fmt/core.h>

#include <cerrno>

#include "engine/platform/os/caller_progress.h"
#include "engine/util/leak.h"
#include "engine/util/text/errno_text.h"

namespace moonquake::file {
namespace {

constexpr unsigned kSubmissionEntries = 128;
constexpr unsigned kMaxOperations = 1024;

Status setupError(int error) {
  const char* cause = "";
  if (error == ENOSYS) cause = "; the kernel is too old, or a sandbox hides the call";
  if (error == EPERM || error == EACCES) {
    cause = "; a seccomp profile such as Docker's, or sysctl kernel.io_uring_disabled, forbids it";
  }
  const bool permanent = *cause != 0;
  if (error == ENOMEM) cause = "; an older kernel counts a ring against ulimit -l";
  return {permanent ? Status::Code::kNotImplemented : Status::Code::kUnavailable,
          fmt::format("io_uring is not available here: {}{}", errorText(error), cause)};
}

}  // namespace

IoRing::IoRing(const EngineRuntime& runtime, Closure on_room)
    : runtime_(runtime),
      on_room_(std::move(on_room)),
      submit_(runtime.network, [this] { submit(); }) {}

IoRing::~IoRing() {
  if (!watch_) return;
  watch_.reset();
  io_uring_queue_exit(&ring_);
  if (handlers_.empty()) return;
  runtime_.reporter.log(LogLevel::kError,
                        fmt::format("the kernel has not completed {} file operations; their memory "
                                    "is left to it, and writes among them may still land",
                                    handlers_.size()));
  leak(std::make_shared<decltype(handlers_)>(std::move(handlers_)));
}

Status IoRing::open() {
  if (watch_) return {};
  io_uring_params params{};
  params.flags = IORING_SETUP_CQSIZE;
  params.cq_entries = 2 * kMaxOperations;  // Each operation may also have a cancel request.
  if (const int result = io_uring_queue_init_params(kSubmissionEntries, &ring_, &params);
      result < 0) {
    return setupError(-result);
  }
  watch_ = runtime_.network.watchReadable(ring_.ring_fd, [this] {
    reap();
    on_room_();
  });
  if (!watch_) {
    io_uring_queue_exit(&ring_);
    return Status::Unavailable("the engine cannot watch an io_uring");
  }
  retry_timer_ = runtime_.network.makeTimer([this] { submit(); });
  return {};
}

bool IoRing::hasRoom() const {
  return handlers_.size() < kMaxOperations && io_uring_sq_space_left(&ring_) > 0;
}

void IoRing::add(const std::function<void(io_uring_sqe*)>& prepare, CompletionHandler handler) {
  io_uring_sqe* sqe = io_uring_get_sqe(&ring_);
  prepare(sqe);
  io_uring_sqe_set_data64(sqe, ++last_user_data_);
  handlers_.emplace_hint(handlers_.end(), last_user_data_, std::move(handler));
  submit_.schedule();
}

void IoRing::submit() {
  // The kernel ties an operation to the thread that submits it, and cancels it when that thread
  // exits.
  if (os::CallerProgress::releaseBorrowedThread()) return submit_.schedule();
  const bool was_full = !hasRoom();
  io_uring_submit(&ring_);
  // The kernel leaves entries in the submission queue when it is short of memory.
  if (io_uring_sq_ready(&ring_) > 0) {
    retry_timer_->arm(runtime_.env.now() + std::chrono::milliseconds(1));
  }
  if (was_full && hasRoom()) on_room_();
}

void IoRing::reap() {
  for (io_uring_cqe* cqe = nullptr; io_uring_peek_cqe(&ring_, &cqe) == 0;) {
    const auto handler = handlers_.extract(io_uring_cqe_get_data64(cqe));
    const int result = cqe->res;
    io_uring_cqe_seen(&ring_, cqe);
    if (handler) handler.mapped()(result);
  }
}

void IoRing::cancelAll() {
  if (watch_) os::CallerProgress::runOnLoopThread([this] { cancelAndWait(); });
}

void IoRing::cancelAndWait() {
  for (const auto& [number, handler] : handlers_) {
    if (io_uring_sq_space_left(&ring_) == 0) io_uring_submit(&ring_);
    io_uring_sqe* sqe = io_uring_get_sqe(&ring_);
    if (sqe == nullptr) break;
    io_uring_prep_cancel64(sqe, number, 0);
    io_uring_sqe_set_data64(sqe, 0);
  }
  const TimePoint deadline = runtime_.env.now() + runtime_.settings.control_timeout;
  while (!handlers_.empty() && runtime_.env.now() < deadline) {
    io_uring_cqe* cqe = nullptr;
    __kernel_timespec timeout{.tv_sec = 0, .tv_nsec = 10'000'000};
    io_uring_submit(&ring_);
    io_uring_wait_cqe_timeout(&ring_, &cqe, &timeout);
    reap();
  }
}

}  // namespace moonquake::file
