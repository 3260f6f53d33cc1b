#include "harness/bench/case_target.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <thread>

#include "harness/bench/bench_case.h"
#include "harness/bench/target_protocol.h"
#include "harness/process/posix_util.h"

namespace moonquake::bench {
namespace {

using namespace std::chrono_literals;

/// Filling large buffers takes time, so a request may take this long, plus as long again for each
/// GiB.
constexpr Duration kReplyTimeout = 15s;

class MemoryCaseTarget final : public CaseTarget {
 public:
  MemoryCaseTarget(BenchNode& node, const std::string& target, const BufferLayout& layout,
                   bool on_gpu)
      : engine_(node.engine()), target_(target), full_layout_(layout) {
    throwIfError<std::runtime_error>(engine_.openSegment(control_segment_, target),
                                     "cannot reach the target");
    address = call({.op = TargetOp::kAllocate, .layout = layout, .on_gpu = on_gpu});
    // A second handle is needed, since the first may be bound to an earlier case's memory at this
    // address.
    throwIfError(engine_.openSegment(segment, target), "opening the target");
  }

  ~MemoryCaseTarget() override {
    engine_.closeSegment(segment);
    try {
      call({.op = TargetOp::kRelease, .layout = full_layout_});
    } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): its next case frees it.
    }
    engine_.closeSegment(control_segment_);
  }

  void fillPattern(const BufferLayout& layout, BufferRole role) override {
    call({.op = TargetOp::kFillPattern, .layout = layout, .role = role});
  }
  void verifyPattern(const BufferLayout& layout) override {
    call({.op = TargetOp::kVerifyPattern, .layout = layout});
  }
  Duration cpuTime() override {
    return Duration(call({.op = TargetOp::kReadCpuTime, .layout = full_layout_}));
  }

 private:
  std::uint64_t call(TargetRequest request) {
    request.request_id = Env::system()->random();
    request.from = engine_.getSegmentName();
    throwIfError(engine_.sendNotification(control_segment_, toNotification(request)),
                 "asking the target");
    const auto deadline =
        std::chrono::steady_clock::now() + kReplyTimeout * (1 + (full_layout_.bytes() >> 30));
    std::vector<Notification> arrived;
    for (; std::chrono::steady_clock::now() < deadline; std::this_thread::sleep_for(200us)) {
      throwIfError(engine_.receiveNotification(arrived), "receiving");
      for (const Notification& notification : arrived) {
        TargetReply reply;
        if (!fromNotification(notification, reply) || reply.request_id != request.request_id)
          continue;
        if (reply.skip) throw CaseSkipped("at the target: " + reply.error);
        if (!reply.error.empty()) throw CaseFailed("at the target: " + reply.error);
        return reply.value;
      }
    }
    throw std::runtime_error(
        fmt::format("{} does not answer. It must run `moonquake bench --serve`, and be able to "
                    "call back at {}; "
                    "between machines, --set rpc_server_hostname at both ends",
                    target_, request.from));
  }

  TransferEngine& engine_;
  const std::string target_;
  const BufferLayout full_layout_;
  SegmentID control_segment_ = LOCAL_SEGMENT_ID;
};

class FileCaseTarget final : public CaseTarget {
 public:
  explicit FileCaseTarget(BenchNode& node) : engine_(node.engine()) {
    throwIfError<CaseSkipped>(
        engine_.openSegment(segment, fmt::format("file:///proc/self/fd/{}", file_.fd())),
        "no file segments");
  }
  ~FileCaseTarget() override { engine_.closeSegment(segment); }

  void fillPattern(const BufferLayout& layout, BufferRole role) override {
    bench::fillPattern(file_, layout, role);
  }
  void verifyPattern(const BufferLayout& layout) override { bench::verifyPattern(file_, layout); }
  Duration cpuTime() override { return {}; }

 private:
  TransferEngine& engine_;
  ScratchFile file_;
};

FileDescriptor makeUnlinkedFile() {
  const std::string folder = harness::temporaryFolder();
  std::string path = folder + "/moonquake-bench-XXXXXX";
  FileDescriptor file = harness::checkFd(mkostemp(path.data(), O_CLOEXEC), "a file in " + folder);
  unlink(path.c_str());
  return file;
}

}  // namespace

std::unique_ptr<CaseTarget> openMemoryTarget(BenchNode& node, const std::string& target,
                                             const BufferLayout& layout, bool on_gpu) {
  return std::make_unique<MemoryCaseTarget>(node, target, layout, on_gpu);
}

std::unique_ptr<CaseTarget> openFileTarget(BenchNode& node) {
  return std::make_unique<FileCaseTarget>(node);
}

ScratchFile::ScratchFile() : file_(makeUnlinkedFile()) {}

void ScratchFile::writeAt(std::uint64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(fd(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0) harness::throwErrno("cannot write a file in TMPDIR");
    bytes = bytes.subspan(count);
    offset += count;
  }
}

void ScratchFile::readAt(std::uint64_t offset, std::span<std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = pread(fd(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0) harness::throwErrno("cannot read a file in TMPDIR");
    if (count == 0) throw CaseFailed("the file ends early");
    bytes = bytes.subspan(count);
    offset += count;
  }
}

}  // namespace moonquake::bench
