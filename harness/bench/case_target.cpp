#include "harness/bench/case_target.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <thread>

#include "harness/bench/case_errors.h"
#include "harness/bench/target_protocol.h"
#include "harness/process/posix_util.h"

namespace moonquake::bench {
namespace {

using namespace std::chrono_literals;

/// Painting takes time too: this is for each GiB, and once more.
constexpr Duration kAnswerPatience = 15s;

class BorrowedMemory final : public FarEnd {
 public:
  BorrowedMemory(Node& node, const std::string& target, const Layout& layout, bool on_gpu)
      : engine_(node.engine()), target_(target), whole_(layout) {
    insist<std::runtime_error>(engine_.openSegment(control_, target), "cannot reach the target");
    address = ask({.verb = Verb::kAllocate, .layout = layout, .on_gpu = on_gpu});
    // The first handle may be pinned to an earlier case's memory at this address.
    insist(engine_.openSegment(segment, target), "opening the target");
  }

  ~BorrowedMemory() override {
    engine_.closeSegment(segment);
    try {
      ask({.verb = Verb::kRelease, .layout = whole_});
    } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): its next case frees it.
    }
    engine_.closeSegment(control_);
  }

  void paint(const Layout& layout, Role role) override {
    ask({.verb = Verb::kPaint, .layout = layout, .role = role});
  }
  void verify(const Layout& layout) override { ask({.verb = Verb::kVerify, .layout = layout}); }
  Duration cpuTime() override {
    return Duration(ask({.verb = Verb::kReadClock, .layout = whole_}));
  }

 private:
  std::uint64_t ask(Question question) {
    question.ticket = Env::system()->random();
    question.from = engine_.getSegmentName();
    insist(engine_.sendNotification(control_, wrap(question)), "asking the target");
    const auto deadline =
        std::chrono::steady_clock::now() + kAnswerPatience * (1 + (whole_.bytes() >> 30));
    std::vector<Notification> arrived;
    for (; std::chrono::steady_clock::now() < deadline; std::this_thread::sleep_for(200us)) {
      insist(engine_.receiveNotification(arrived), "receiving");
      for (const Notification& notification : arrived) {
        Answer answer;
        if (!unwrap(notification, answer) || answer.ticket != question.ticket) continue;
        if (answer.skip) throw Skip("at the target: " + answer.error);
        if (!answer.error.empty()) throw Broken("at the target: " + answer.error);
        return answer.value;
      }
    }
    throw std::runtime_error(
        fmt::format("{} does not answer. It must run `moonquake bench --serve`, and be able to "
                    "call back at {}; "
                    "between machines, --set rpc_server_hostname at both ends",
                    target_, question.from));
  }

  TransferEngine& engine_;
  const std::string target_;
  const Layout whole_;
  SegmentID control_ = LOCAL_SEGMENT_ID;
};

class FileEnd final : public FarEnd {
 public:
  explicit FileEnd(Node& node) : engine_(node.engine()) {
    insist<Skip>(engine_.openSegment(segment, fmt::format("file:///proc/self/fd/{}", file_.fd())),
                 "no file segments");
  }
  ~FileEnd() override { engine_.closeSegment(segment); }

  void paint(const Layout& layout, Role role) override { bench::paint(file_, layout, role); }
  void verify(const Layout& layout) override { bench::verify(file_, layout); }
  Duration cpuTime() override { return {}; }

 private:
  TransferEngine& engine_;
  ScratchFile file_;
};

harness::Descriptor makeNamelessFile() {
  const std::string folder = harness::temporaryFolder();
  std::string path = folder + "/moonquake-bench-XXXXXX";
  harness::Descriptor file(mkostemp(path.data(), O_CLOEXEC), "a file in " + folder);
  unlink(path.c_str());
  return file;
}

}  // namespace

std::unique_ptr<FarEnd> borrowMemory(Node& node, const std::string& target, const Layout& layout,
                                     bool on_gpu) {
  return std::make_unique<BorrowedMemory>(node, target, layout, on_gpu);
}

std::unique_ptr<FarEnd> makeFileEnd(Node& node) { return std::make_unique<FileEnd>(node); }

ScratchFile::ScratchFile() : file_(makeNamelessFile()) {}

void ScratchFile::put(std::uint64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(fd(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0) harness::throwErrno("cannot write a file in TMPDIR");
    bytes = bytes.subspan(count);
    offset += count;
  }
}

void ScratchFile::get(std::uint64_t offset, std::span<std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = pread(fd(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0) harness::throwErrno("cannot read a file in TMPDIR");
    if (count == 0) throw Broken("the file ends early");
    bytes = bytes.subspan(count);
    offset += count;
  }
}

}  // namespace moonquake::bench
