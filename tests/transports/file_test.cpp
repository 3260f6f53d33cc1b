// Tests of file segments, on real files that end early, fill up, fail and hang.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <moonquake/fault_proxy_transport.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <atomic>
#include <future>
#include <list>
#include <optional>
#include <set>

#include "engine/testing/files.h"
#include "engine/testing/forked_process.h"
#include "engine/testing/logging_env.h"
#include "engine/testing/mounts.h"
#include "tests/support/engine_pair_fixture.h"

namespace moonquake::test {
namespace {

using namespace std::chrono_literals;
using PathRef = const std::string&;

constexpr std::size_t kBuffer = 256 << 10;
constexpr std::size_t kPage = 4096;
constexpr const char* kNoFuse = "this user cannot mount FUSE in a namespace of its own";

/// An engine with one registered buffer and one open file segment.
struct FileSegmentClient {
  /// Opens the file, after starting the engine if there is none yet.
  Status open(PathRef path, const SettingsMap& settings = {}) {
    if (!engine) {
      engine.emplace(makeConfig(settings, {{"transports/rdma/enable", "false"},
                                           {"transfer_timeout", "60s"},
                                           {"log_level", "off"}}),
                     EngineOptions{.env = env, .observer = observer, .wrap_transport = wrap});
      EXPECT_OK(engine->registerLocalMemory(buffer.data(), buffer.size()));
    }
    return engine->openSegment(segment, "file://" + path);
  }

  Status transfer(Request::OpCode opcode, std::uint64_t offset, std::size_t length,
                  Duration timeout = {}) {
    return engine->transferSync({{opcode, buffer.data(), segment, offset, length, timeout}});
  }

  SegmentInfo::Buffer bufferInfo() {
    SegmentInfo info;
    EXPECT_OK(engine->getSegmentInfo(segment, info));
    return info.buffers.at(0);
  }

  std::string buffer = pattern(kBuffer, 0);
  std::shared_ptr<Env> env;
  Observer observer;
  decltype(EngineOptions::wrap_transport) wrap;
  std::optional<TransferEngine> engine;
  SegmentID segment = 0;
};

/// Blocks every write to a file inside the kernel. It starts its own write of the file's first
/// byte, which holds the file's lock while it waits for a userfaultfd page fault.
class FileWriteBlocker {
 public:
  explicit FileWriteBlocker(PathRef path)
      : faults_(static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK))) {
    uffdio_api api{.api = UFFD_API, .features = 0, .ioctls = 0};
    uffdio_register range{{addressOf(page_), 4096}, UFFDIO_REGISTER_MODE_MISSING, 0};
    if (ioctl(faults_.fd(), UFFDIO_API, &api) != 0 ||
        ioctl(faults_.fd(), UFFDIO_REGISTER, &range) != 0) {
      return;
    }
    writer_ = std::jthread([this, path] {
      const FileDescriptor file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
      // Make the system call directly, since a sanitizer's wrapper might touch the page.
      syscall(SYS_pwrite64, file.fd(), page_, 1, 0);
    });
    pollfd fault{.fd = faults_.fd(), .events = POLLIN, .revents = 0};
    blocking_ = poll(&fault, 1, 30'000) == 1;
  }
  ~FileWriteBlocker() {
    faults_ = FileDescriptor();
    writer_ = {};
    munmap(page_, 4096);
  }

  bool isBlocking() const { return blocking_; }

 private:
  void* page_ = mmap(nullptr, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  FileDescriptor faults_;
  std::jthread writer_;
  bool blocking_ = false;
};

constexpr const char* kNoUserfaultfd = "only root can have userfaultfd hold up the kernel";

class FileSegmentTest : public testing::Test {
 protected:
  void SetUp() override {
    if (const std::string why = whyNoFileSegments(); !why.empty()) GTEST_SKIP() << why;
  }

  /// Runs one batch, with `each` writes of that length to each of `count` new files in turn.
  void writeToManyFiles(std::size_t count, std::size_t each, std::size_t length) {
    std::list<TempFile> files;
    std::vector<Request> requests;
    while (files.size() < count) {
      ASSERT_OK(client.open(files.emplace_back("").path()));
      for (std::size_t i = 0; i < each; ++i) {
        requests.push_back(
            {Request::WRITE, client.buffer.data(), client.segment, i * length, length});
      }
    }
    EXPECT_OK(client.engine->transferSync(requests));
  }

  ForkedProcess<FileSegmentClient> child;
  TempFile file{std::string(1000, 'o'), "moonquake %41?#é "};
  FileSegmentClient client;
};

TEST_F(FileSegmentTest, AWritePastTheEndExtendsTheFile) {
  ASSERT_OK(client.open(file.path()));
  EXPECT_EQ(client.bufferInfo().length, 1000);
  ASSERT_OK(client.transfer(Request::WRITE, 1500, 100));
  EXPECT_TRUE(file.bytes() == std::string(1000, 'o') + std::string(500, 0) + pattern(100, 0));
  EXPECT_EQ(client.bufferInfo().length, 1600);
}

TEST_F(FileSegmentTest, AShortReadFailsAndSaysWhereTheFileEnds) {
  ASSERT_OK(client.open(file.path()));
  EXPECT_TRUE(failsWith(client.transfer(Request::READ, 900, 101),
                        "out_of_range: short read: 101 bytes were asked for at offset 900, and the "
                        "file has none at offset 1000"));
  EXPECT_OK(client.transfer(Request::READ, 900, 100));
  ASSERT_EQ(truncate(file.path().c_str(), 950), 0);
  EXPECT_TRUE(failsWith(client.transfer(Request::READ, 900, 100), "none at offset 950"));
  EXPECT_TRUE(
      failsWith(client.transfer(Request::WRITE, UINT64_MAX - 1, 1), "no file has an offset"));
}

TEST_F(FileSegmentTest, ReadsWhatIsOnlyOnTheDisk) {
  const std::string stored = pattern(kBuffer, 7);
  file.write(stored);
  const FileDescriptor own(open(file.path().c_str(), O_RDONLY | O_CLOEXEC));
  ASSERT_EQ(fdatasync(own.fd()), 0);
  ASSERT_EQ(posix_fadvise(own.fd(), kBuffer / 4, 0, POSIX_FADV_DONTNEED), 0);
  ASSERT_OK(client.open(file.path()));
  ASSERT_OK(client.transfer(Request::READ, 0, kBuffer));
  EXPECT_TRUE(client.buffer == stored);
}

TEST_F(FileSegmentTest, ManyBusyFilesLetTheEnginesOtherWorkHaveATurn) {
  constexpr std::size_t kFiles = 40;
  std::size_t started = 0;
  std::promise<std::size_t> started_before_other_work;
  const auto env = std::make_shared<ExecutorCapturingEnv>();
  client.env = env;
  client.observer = [&](const Event& event) {
    if (event.type != EventType::kTaskSubmitted || ++started > 1) return;
    env->network->post([&] { started_before_other_work.set_value(started); });
  };
  writeToManyFiles(kFiles, 1, kBuffer);
  client.engine.reset();
  ASSERT_EQ(started, kFiles);
  EXPECT_LT(started_before_other_work.get_future().get(), kFiles / 2);
}

TEST_F(FileSegmentTest, ManyBusyFilesTakeTurns) {
  constexpr std::size_t kFiles = 40;
  constexpr std::size_t kEach = 200;
  std::set<std::size_t> begun;
  std::size_t begun_when_first_finished = 0;
  client.observer = [&](const Event& event) {
    if (event.type != EventType::kTaskSubmitted || begun_when_first_finished > 0) return;
    begun.insert(event.task / kEach);
    if (event.task % kEach == kEach - 1) begun_when_first_finished = begun.size();
  };
  writeToManyFiles(kFiles, kEach, 1);
  client.engine.reset();
  EXPECT_EQ(begun_when_first_finished, kFiles);
}

TEST_F(FileSegmentTest, AFileThatNeverHadANameIsNotStale) {
  const FileDescriptor unlinked(memfd_create("nameless", MFD_CLOEXEC));
  ASSERT_OK(client.open("/proc/self/fd/" + std::to_string(unlinked.fd())));
  ASSERT_OK(client.transfer(Request::WRITE, 0, kBuffer));
  ASSERT_OK(client.transfer(Request::READ, 1, kBuffer - 1));
  EXPECT_TRUE(client.buffer.starts_with(pattern(kBuffer - 1, 1)));
}

TEST_F(FileSegmentTest, WhatCannotBeOpenedIsNamedWithItsCause) {
  EXPECT_TRUE(failsWith(client.open(file.path() + "x"), file.path() + "x: No such file"));
  EXPECT_TRUE(failsWith(client.open(testing::TempDir()), "it is a directory"));
  EXPECT_TRUE(failsWith(client.open(""), "empty"));
  EXPECT_TRUE(failsWith(client.open(file.path() + '\0' + "x"), "null byte"));
  EXPECT_TRUE(failsWith(client.open(std::string(5000, 'x')), "too long"));
  ASSERT_EQ(unlink(file.path().c_str()), 0);
  ASSERT_EQ(mkfifo(file.path().c_str(), 0600), 0);
  EXPECT_TRUE(failsWith(client.open(file.path()), "not a regular file"));
  EXPECT_TRUE(
      failsWith(FileSegmentClient().open(file.path(), {{"transports/io_uring/enable", "false"}}),
                "transports/io_uring/enable"));
}

TEST_F(FileSegmentTest, AFileTakesNoNotification) {
  ASSERT_OK(client.open(file.path()));
  EXPECT_TRUE(failsWith(client.engine->sendNotification(client.segment, {}), "a file takes no"));
}

TEST_F(FileSegmentTest, OneThatMayNotBeWrittenIsReadOnly) {
  ASSERT_EQ(chmod(file.path().c_str(), 0444), 0);
  const auto use = [](FileSegmentClient& other, PathRef path) {
    if (getuid() == 0 && setuid(65534) == 0) prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (const Status status = other.open(path); !status.ok()) return status.ToString();
    return std::to_string(other.bufferInfo().perm == kGlobalReadOnly) +
           other.transfer(Request::READ, 0, 10).ToString() +
           other.transfer(Request::WRITE, 0, 10).message();
  };
  EXPECT_EQ(child.run(use, file.path()).substr(0, 17), "1OKtask 0: denied");
}

TEST_F(FileSegmentTest, AnInputOutputErrorIsReported) {
  // This is a regular file in which I/O fails at any offset that is not a mapped address.
  ASSERT_OK(client.open("/proc/self/mem"));
  EXPECT_TRUE(failsWith(client.transfer(Request::READ, 8, 8),
                        "cannot read at offset 8: Input/output error"));
  EXPECT_TRUE(
      failsWith(client.transfer(Request::WRITE, 8, 8), "cannot write at offset 8: Input/output"));
}

TEST_F(FileSegmentTest, AReadThatReturnsAfterItsTaskWasCancelledGoesNowhere) {
  // This file has no page cache, so the read goes to the ring, just after the cancel has been sent.
  const auto step = std::make_shared<std::atomic<int>>(0);
  client.observer = [step](const Event& event) {
    if (event.type != EventType::kTaskSubmitted || *step != 0) return;
    *step = 1;
    eventually([&] { return *step == 2; });
  };
  ASSERT_OK(client.open("/proc/self/mem"));
  const std::string stored(100, 's');
  const BatchID batch = client.engine->allocateBatch(1);
  ASSERT_OK(client.engine->submitTransfer(
      batch,
      {{Request::READ, &client.buffer[100], client.segment, addressOf(stored.data()), 100}}));
  ASSERT_TRUE(eventually([&] { return *step == 1; }));
  ASSERT_OK(client.engine->cancelTransfer(batch));
  *step = 2;
  EXPECT_TRUE(failsWith(client.engine->waitTransferCompletion(batch), "canceled"));
  ASSERT_OK(client.transfer(Request::READ, addressOf(stored.data()), 100));
  client.engine.reset();
  EXPECT_EQ(client.buffer.substr(0, 200), stored + pattern(200, 0).substr(100));
}

TEST_F(FileSegmentTest, AFuseServerThatHangsBlocksNeitherADeadlineNorADescription) {
  const auto read_from_it = [](FileSegmentClient& other, PathRef folder) -> std::string {
    const FuseMount fuse(folder, FuseMount::CacheMode::kNone);
    if (!fuse.mounted()) return "";
    other.open(folder + "/file");
    const Status read = other.transfer(Request::READ, 0, 100, 100ms);
    const bool has_length = other.bufferInfo().length > 0;
    return has_length && fuse.serverAlive() ? read.ToString() : "it waited for the server";
  };
  const std::string outcome = child.run(read_from_it, testing::TempDir());
  if (outcome.empty()) GTEST_SKIP() << kNoFuse;
  EXPECT_NE(outcome.find("timeout"), std::string::npos) << outcome;
}

TEST_F(FileSegmentTest, AWriteBackErrorFailsTheWriteAndNoLaterOne) {
  const auto write_to_it = [](FileSegmentClient& other, PathRef folder) -> std::string {
    const FuseMount fuse(folder, FuseMount::CacheMode::kWriteBack);
    if (!fuse.mounted()) return "";
    other.open(folder + "/file");
    const Status bad = other.transfer(Request::WRITE, FuseMount::kBadOffset, kPage);
    return bad.message() + ", then " + other.transfer(Request::WRITE, 0, kPage).ToString();
  };
  const std::string outcome = child.run(write_to_it, testing::TempDir());
  if (outcome.empty()) GTEST_SKIP() << kNoFuse;
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "cannot sync the file: Input/output error", outcome);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, ", then OK", outcome);
}

TEST_F(FileSegmentTest, AWriteBackErrorFailsEveryWriteThatHadBegun) {
  const auto write_during_sync = [](FileSegmentClient& other, PathRef folder) -> std::string {
    const FuseMount fuse(folder, FuseMount::CacheMode::kWriteBack);
    if (!fuse.mounted()) return "";
    const auto begun = std::make_shared<std::atomic<int>>(0);
    other.observer = [begun](const Event& event) {
      if (event.type == EventType::kTaskSubmitted) ++*begun;
    };
    other.open(folder + "/file");
    const BatchID batch = other.engine->allocateBatch(2);
    const auto submit = [&](std::uint64_t offset) {
      other.engine->submitTransfer(
          batch, {{Request::WRITE, other.buffer.data(), other.segment, offset, kPage}});
    };
    fuse.state().stalls_writes = true;
    submit(FuseMount::kBadOffset);
    if (!eventually([&] { return fuse.state().writes > 0; })) return "nothing was written back";
    submit(0);
    eventually([&] { return *begun == 2; });
    fuse.state().stalls_writes = false;
    other.engine->waitTransferCompletion(batch);
    TaskReport second;
    other.engine->getTaskReport(batch, 1, second);
    return "the second: " + second.detail;
  };
  const std::string outcome = child.run(write_during_sync, testing::TempDir());
  if (outcome.empty()) GTEST_SKIP() << kNoFuse;
  EXPECT_EQ(outcome, "the second: cannot sync the file: Input/output error");
}

TEST_F(FileSegmentTest, WritesShareASync) {
  static constexpr int kWrites = 60;
  const auto count_syncs = [](FileSegmentClient& other, PathRef folder) -> std::string {
    const FuseMount fuse(folder, FuseMount::CacheMode::kWriteBack);
    if (!fuse.mounted()) return "";
    other.open(folder + "/file");
    std::vector<Request> requests;
    while (requests.size() < kWrites) {
      requests.push_back(
          {Request::WRITE, other.buffer.data(), other.segment, requests.size() * kPage, kPage});
    }
    if (!other.engine->transferSync(requests).ok() || fuse.state().writes == 0) return "0";
    return std::to_string(fuse.state().syncs);
  };
  const std::string syncs = child.run(count_syncs, testing::TempDir());
  if (syncs.empty()) GTEST_SKIP() << kNoFuse;
  EXPECT_GE(std::stoi(syncs), 1);
  EXPECT_LT(std::stoi(syncs), kWrites / 2);
}

TEST_F(FileSegmentTest, WithSyncOffAWriteCompletesInThePageCache) {
  const auto write_to_it = [](FileSegmentClient& other, PathRef folder) -> std::string {
    const FuseMount fuse(folder, FuseMount::CacheMode::kWriteBack);
    if (!fuse.mounted()) return "";
    other.open(folder + "/file", {{"transports/io_uring/sync", "false"}});
    const Status status = other.transfer(Request::WRITE, FuseMount::kBadOffset, kPage);
    return status.ToString() + " after syncs: " + std::to_string(fuse.state().syncs);
  };
  const std::string outcome = child.run(write_to_it, testing::TempDir());
  if (outcome.empty()) GTEST_SKIP() << kNoFuse;
  EXPECT_EQ(outcome, "OK after syncs: 0");
}

TEST_F(FileSegmentTest, ChecksumsCatchATransportThatMovesTooLittle) {
  struct TruncatingTransport : FaultProxyTransport {
    using FaultProxyTransport::FaultProxyTransport;
    Status submitTransferTasks(SubBatchRef batch, const std::vector<Request>& requests) override {
      std::vector<Request> shorter = requests;
      for (Request& request : shorter) request.length -= request.length % 2;
      return FaultProxyTransport::submitTransferTasks(batch, shorter);
    }
  };
  client.wrap = [](TransportType, std::shared_ptr<Transport> inner) {
    return std::make_shared<TruncatingTransport>(std::move(inner), FaultPolicy{});
  };
  ASSERT_OK(client.open(file.path(), {{"verify_checksums", "true"}}));
  EXPECT_OK(client.transfer(Request::WRITE, 0, 100));
  EXPECT_OK(client.transfer(Request::READ, 50, 100));
  EXPECT_TRUE(failsWith(client.transfer(Request::WRITE, 500, 11), "corrupt"));
  EXPECT_TRUE(failsWith(client.transfer(Request::READ, 800, 11), "corrupt"));
}

TEST_F(FileSegmentTest, AFullDiskFailsTheWriteUntilThereIsRoom) {
  const auto mount_small_disk = [](FileSegmentClient&, PathRef folder) -> std::string {
    const bool mounted = mountPrivately("tmpfs", folder, "size=64k") &&
                         FileDescriptor(creat((folder + "/small").c_str(), 0600));
    return mounted ? "" : "this user cannot mount a file system in a namespace of its own";
  };
  if (const std::string why = child.run(mount_small_disk, testing::TempDir()); !why.empty()) {
    GTEST_SKIP() << why;
  }
  const std::string path = testing::TempDir() + "/small";
  const auto overfill = [](FileSegmentClient& other, PathRef small) {
    other.open(small);
    return other.transfer(Request::WRITE, 0, kBuffer).ToString();
  };
  const std::string failure = child.run(overfill, path);
  EXPECT_NE(failure.find("cannot write at offset 65536: No space left on device"),
            std::string::npos)
      << failure;
  const auto make_room = [](FileSegmentClient& other, PathRef small) {
    return truncate(small.c_str(), 0) == 0 ? other.transfer(Request::WRITE, kBuffer, 100).ToString()
                                           : "";
  };
  EXPECT_EQ(child.run(make_room, path), "OK");
}

TEST_F(FileSegmentTest, TheLimitOnAFilesSizeFailsTheWriteAndKillsNobody) {
  const auto exceed = [](FileSegmentClient& other, PathRef path) {
    const ScopedResourceLimit limit(RLIMIT_FSIZE, 2000);
    other.open(path);
    return other.transfer(Request::WRITE, 0, 3000).ToString();
  };
  const std::string failure = child.run(exceed, file.path());
  EXPECT_NE(failure.find("at offset 2000: File too large"), std::string::npos) << failure;
}

TEST_F(FileSegmentTest, ASandboxThatRefusesIoUringIsNamed) {
  const auto confined = [](FileSegmentClient& other, PathRef path) -> std::string {
    std::array<sock_filter, 4> rules = {{
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_io_uring_setup, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    }};
    const sock_fprog program{rules.size(), rules.data()};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) return "";
    const Status status = other.open(path);
    return other.engine->available() ? status.ToString() : "the engine did not start";
  };
  const std::string failure = child.run(confined, file.path());
  if (failure.empty()) GTEST_SKIP() << "this kernel has no seccomp filters";
  EXPECT_NE(failure.find("io_uring is not available here: Operation not permitted; a seccomp"),
            std::string::npos)
      << failure;
}

TEST_F(FileSegmentTest, AnOpenThatHangsEndsAtItsDeadlineAndLeaksNothing) {
  // An open blocks until the holder of a lease releases it, which this one never does.
  const std::string path = file.path();
  ASSERT_EQ(unlink(path.c_str()), 0);
  const FileDescriptor holder(open(path.c_str(), O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (fcntl(holder.fd(), F_SETSIG, SIGURG) != 0 || fcntl(holder.fd(), F_SETLEASE, F_RDLCK) != 0) {
    GTEST_SKIP() << "this file system has no leases";
  }
  const std::vector<int> before = openDescriptors();
  EXPECT_TRUE(
      failsWith(client.open(path, {{"transfer_timeout", "50ms"}, {"control_timeout", "30s"}}),
                "did not answer"));
  client.engine.reset();
  EXPECT_EQ(openDescriptors(), before);
}

TEST_F(FileSegmentTest, AWriteThatHangsEndsAtItsDeadlineAndBlocksWhatOverlapsIt) {
  ASSERT_OK(client.open(file.path()));
  {
    const FileWriteBlocker blocker(file.path());
    if (!blocker.isBlocking()) GTEST_SKIP() << kNoUserfaultfd;
    EXPECT_TRUE(failsWith(client.transfer(Request::WRITE, 100, 200, 200ms), "timeout"));
    std::ranges::fill(client.buffer, 's');
    ASSERT_OK(client.open(file.path()));
    EXPECT_TRUE(failsWith(client.transfer(Request::READ, 299, 10, 50ms), "timeout"));
    ASSERT_OK(client.engine->unregisterLocalMemory(client.buffer.data()));
    ASSERT_OK(client.engine->registerLocalMemory(client.buffer.data(), kBuffer));
  }
  std::ranges::fill(client.buffer, 'n');
  ASSERT_OK(client.transfer(Request::WRITE, 100, 100));
  client.engine.reset();
  EXPECT_EQ(file.bytes().substr(100, 100), std::string(100, 'n'));
  EXPECT_EQ(file.bytes().substr(200, 100), pattern(200, 0).substr(100));
}

TEST_F(FileSegmentTest, ShutdownFailsWhileTheKernelHoldsAWrite) {
  ASSERT_OK(client.open(file.path(), {{"control_timeout", "50ms"}}));
  {
    const FileWriteBlocker blocker(file.path());
    if (!blocker.isBlocking()) GTEST_SKIP() << kNoUserfaultfd;
    EXPECT_TRUE(failsWith(client.transfer(Request::WRITE, 100, 200, 500ms), "timeout"));
    EXPECT_TRUE(failsWith(client.engine->shutdown(), "still holds a write"));
    EXPECT_TRUE(failsWith(client.engine->shutdown(), "still holds a write"));
  }
  EXPECT_TRUE(eventually([&] { return client.engine->shutdown().ok(); }));
}

}  // namespace
}  // namespace moonquake::test
