// Tests of shared memory between real processes, which are killed, stopped and restarted.
#include <sched.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#if __has_include(<sys/rseq.h>)
#include <sys/rseq.h>
#endif

#include <algorithm>
#include <atomic>
#include <cstring>
#include <future>
#include <optional>
#include <thread>
#include <vector>

#include "engine/platform/os/restartable_copy.h"
#include "engine/testing/files.h"
#include "engine/testing/forked_process.h"
#include "engine/testing/logging_env.h"
#include "engine/transports/intranode/shm/ring_layout.h"
#include "engine/util/child_process.h"
#include "tests/support/engine_pair_fixture.h"

namespace moonquake::test {
namespace {

using namespace std::chrono_literals;
using StringArg = const std::string&;

constexpr std::size_t kSharedBytes = 64 << 10;
constexpr std::size_t kShmPage = 4096;
constexpr const char* kCannotCopy = "this process cannot copy its child's descriptors";

/// An engine with the default transports and two buffers: one that it allocated, and one on the
/// heap.
struct ShmTestEngine {
  std::string start(const SettingsMap& settings = {}) {
    engine.emplace(makeConfig(settings, {{"transports/rdma/enable", "false"},
                                         {"transports/shm/ring", "true"},
                                         {"transfer_timeout", "60s"},
                                         {"control_timeout", "30s"},
                                         {"log_level", "off"}}),
                   EngineOptions{.env = env});
    void* memory = nullptr;
    Status status = engine->allocateLocalMemory(&memory, kSharedBytes);
    shared = static_cast<char*>(memory);
    if (status.ok()) status = engine->registerLocalMemory(shared, kSharedBytes);
    if (status.ok()) status = engine->registerLocalMemory(heap.data(), heap.size());
    return status.ok() ? engine->getSegmentName() : status.ToString();
  }

  Status open(StringArg name) {
    SegmentInfo info;
    Status status = engine->openSegment(segment, name);
    if (status.ok()) status = engine->getSegmentInfo(segment, info);
    for (const SegmentInfo::Buffer& buffer : info.buffers) {
      (buffer.length == heap.size() ? remote_heap : remote_shared) = buffer.base;
    }
    return status;
  }

  /// Makes a request that writes these bytes from the heap buffer.
  Request write(StringArg bytes, std::uint64_t to) {
    bytes.copy(heap.data(), bytes.size());
    return {Request::WRITE, heap.data(), segment, to, bytes.size()};
  }

  BatchID submit(const Request& request) {
    const BatchID batch = engine->allocateBatch(1);
    EXPECT_OK(engine->submitTransfer(batch, {request}));
    return batch;
  }

  /// Returns the transport that completed the batch, or the reason why it failed.
  std::string outcome(BatchID batch) {
    const bool completed = engine->waitTransferCompletion(batch).ok();
    EXPECT_OK(engine->getTaskReport(batch, 0, report));
    return std::string(completed ? toString(report.transport) : toString(report.reason));
  }

  std::string send(StringArg bytes) { return outcome(submit(write(bytes, remote_shared))); }

  std::string sendToHeap(StringArg bytes, TransportType hint = UNSPEC, Duration timeout = {}) {
    Request request = write(bytes, remote_heap);
    request.transport_hint = hint;
    request.timeout = timeout;
    return outcome(submit(request));
  }

  /// Runs `work` on the thread that owns the engine's sessions.
  void onNetworkThread(const Closure& work) const { env->network->post(work); }

  /// Reads on the thread with which TCP writes, because what orders the write and the read lies in
  /// another process, where ThreadSanitizer cannot see it.
  std::string peek(const char* memory) {
    const auto bytes = std::make_shared<std::promise<std::string>>();
    onNetworkThread([bytes, memory] { bytes->set_value({memory, 3}); });
    return bytes->get_future().get();
  }

  std::string heap = std::string(1000, 0);
  std::shared_ptr<ExecutorCapturingEnv> env = std::make_shared<ExecutorCapturingEnv>();
  std::optional<TransferEngine> engine;
  char* shared = nullptr;
  SegmentID segment = 0;
  std::uint64_t remote_shared = 0;
  std::uint64_t remote_heap = 0;
  TaskReport report;
  std::optional<ScopedResourceLimit> limit;
};

std::string startEngine(ShmTestEngine& node, StringArg port) {
  return node.start({{"rpc_server_port", port.empty() ? "0" : port}});
}
std::string firstBytes(ShmTestEngine& node, StringArg) { return node.peek(node.shared); }

std::string firstHeapBytes(ShmTestEngine& node, StringArg) { return node.peek(node.heap.data()); }

/// Afterwards the thread copies as it would on a system with no restartable sequences.
std::string dropRseq(ShmTestEngine&, StringArg) {
#if __has_include(<sys/rseq.h>)
  void* area = static_cast<char*>(__builtin_thread_pointer()) + __rseq_offset;
  syscall(SYS_rseq, area, std::max(__rseq_size, 32U), RSEQ_FLAG_UNREGISTER, RSEQ_SIG);
#endif
  return os::restartableCpu() < 0 ? "" : "still registered";
}

std::string becomeNobody(ShmTestEngine&, StringArg) {
  const bool done = setuid(65534) == 0;
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // A change of user clears it.
  return done ? "" : "only root can start a process of another user";
}

class SharedMemoryTest : public testing::Test {
 protected:
  /// Afterwards `local` has written "one" to `remote`.
  void connect(const SettingsMap& settings = {}) {
    name = remote.run(startEngine);
    local.start(settings);
    ASSERT_OK(local.open(name));
    ASSERT_EQ(local.send("one"), "shm");
  }

  /// Runs `event` and then submits a write, while this engine's network thread is blocked and can
  /// receive nothing from its peer. Returns the write's initial status, followed by its outcome.
  std::string sendWhileExecutorBlocked(const Closure& event) {
    const auto stalled = std::make_shared<std::promise<void>>();
    std::promise<void> released;
    local.onNetworkThread([stalled, release = released.get_future().share()] {
      stalled->set_value();
      release.wait();
    });
    stalled->get_future().wait();
    event();
    const BatchID batch = local.submit(local.write("two", local.remote_shared));
    TransferStatus initial_status;
    EXPECT_OK(local.engine->getTransferStatus(batch, initial_status));
    released.set_value();
    return std::string(toString(initial_status.s)) + " " + local.outcome(batch);
  }

  /// Afterwards `remote` is stopped in the middle of a write of two pages to `local`.
  void stopAWriterInMidCopy(const SettingsMap& settings) {
    name = remote.run(startEngine);
    remote.begin(
        [](ShmTestEngine& writer, StringArg target) {
          if (!writer.open(target).ok() || !eventually([&] { return writer.send("one") == "shm"; }))
            return std::string("no path");
          static char* page = writer.shared + kShmPage;
          std::memset(writer.shared, 'w', 2 * kShmPage);
          mprotect(page, kShmPage, PROT_NONE);
          std::signal(SIGSEGV, [](int) {
            std::raise(SIGSTOP);
            mprotect(page, kShmPage, PROT_READ);
          });
          return writer.outcome(writer.submit(
              {Request::WRITE, writer.shared, writer.segment, writer.remote_shared, 2 * kShmPage}));
        },
        local.start(settings));
    remote.awaitFrozen();
  }

  /// Makes `successor` write two pages of 's' to `local`.
  std::string writeFromSuccessor() {
    const auto command = [](ShmTestEngine& t, StringArg target) {
      if (const Status status = t.open(target); !status.ok()) return status.ToString();
      std::memset(t.shared, 's', 2 * kShmPage);
      return t.outcome(
          t.submit({Request::WRITE, t.shared, t.segment, t.remote_shared, 2 * kShmPage}));
    };
    return successor.run(command, local.engine->getSegmentName());
  }

  /// Returns duplicates of the descriptors of `remote`, or none if the kernel refuses.
  std::vector<FileDescriptor> copyRemoteDescriptors() const {
    const FileDescriptor process(static_cast<int>(syscall(SYS_pidfd_open, remote.pid(), 0)));
    std::vector<FileDescriptor> copies;
    for (int fd = 3; fd < 256; ++fd) {
      FileDescriptor copy(static_cast<int>(syscall(SYS_pidfd_getfd, process.fd(), fd, 0)));
      if (copy) copies.push_back(std::move(copy));
    }
    return copies;
  }

  /// Starts `successor` on the port, and so with the name, of `remote`, which is stopped.
  bool startSuccessor() {
    const std::vector<FileDescriptor> copies = copyRemoteDescriptors();
    for (const FileDescriptor& copy : copies) {
      int listens = 0;
      socklen_t size = sizeof listens;
      getsockopt(copy.fd(), SOL_SOCKET, SO_ACCEPTCONN, &listens, &size);
      if (listens != 0) shutdown(copy.fd(), SHUT_RD);
    }
    if (copies.empty()) return false;
    EXPECT_EQ(successor.run(startEngine, name.substr(name.rfind(':') + 1)), name);
    return true;
  }

  bool holdsOnly(char byte) const {
    return std::string(local.shared, kSharedBytes) == std::string(kSharedBytes, byte);
  }

  ForkedProcess<ShmTestEngine> remote, successor;
  ShmTestEngine local;
  std::string name;
};

TEST_F(SharedMemoryTest, ServesWhatTheEngineAllocatedAndWhatItDidNot) {
  connect({{"max_failover_attempts", "0"}});
  EXPECT_EQ(remote.run(firstBytes), "one");
  EXPECT_EQ(local.sendToHeap("two"), "shm");
  EXPECT_EQ(remote.run(firstHeapBytes), "two");
}

TEST_F(SharedMemoryTest, ARequestNeedsNoThreadOfEitherEngine) {
  connect();
  EXPECT_EQ(sendWhileExecutorBlocked([this] { remote.freeze(); }), "COMPLETED shm");
  remote.thaw();
  EXPECT_EQ(remote.run(firstBytes), "two");
}

/// Runs `event` while a borrowed thread does all the executor's work. That thread then exits.
void whileAThreadIsBorrowed(Executor& executor, const Closure& event) {
  const auto ran_on = std::make_shared<std::atomic<std::thread::id>>();
  const std::jthread helper([&](const std::stop_token& stop) {
    const auto keep_busy = [&] {
      executor.post([ran_on] { *ran_on = std::this_thread::get_id(); });
      return stop.stop_requested();
    };
    while (!stop.stop_requested()) {
      executor.borrowThread([] { return true; });
      keep_busy();
      std::this_thread::sleep_for(20us);
      keep_busy();
      executor.borrowThread(keep_busy);
    }
  });
  ASSERT_TRUE(eventually([&] { return *ran_on == helper.get_id(); }));
  event();
}

TEST_F(SharedMemoryTest, AnOwnerOutlivesTheThreadThatItBorrowedToAnswerItsFirstPeer) {
  remote.run(startEngine);
  name = local.start();
  whileAThreadIsBorrowed(*local.env->network, [this] {
    const auto open = [](ShmTestEngine& peer, StringArg owner) {
      return peer.open(owner).ToString();
    };
    EXPECT_EQ(remote.run(open, name), "OK");
  });
  EXPECT_EQ(remote.run([](ShmTestEngine& peer, StringArg) { return peer.send("one"); }), "shm");
}

TEST_F(SharedMemoryTest, NothingCompletesToAKilledPeer) {
  connect();
  EXPECT_EQ(sendWhileExecutorBlocked([this] { remote.kill(); }), "PENDING peer_down");
  EXPECT_TRUE(eventually([] { return mappingsWith("memfd:moonquake-session-page").empty(); }));
}

TEST_F(SharedMemoryTest, NothingCompletesToARestartedPeerUntilItIsOpenedAgain) {
  connect();
  const auto restart = [this] {
    remote.kill();
    EXPECT_EQ(successor.run(startEngine, name.substr(name.rfind(':') + 1)), name);
  };
  EXPECT_EQ(sendWhileExecutorBlocked(restart), "PENDING stale");
  EXPECT_EQ(successor.run(firstBytes), std::string(3, 0));
  ASSERT_OK(local.open(name));
  EXPECT_EQ(local.send("new"), "shm");
  EXPECT_EQ(successor.run(firstBytes), "new");
}

TEST_F(SharedMemoryTest, NothingCompletesToARegistrationThatWasReplaced) {
  connect();
  const auto reregister = [this] {
    const auto command = [](ShmTestEngine& t, StringArg) {
      t.engine->unregisterLocalMemory(t.shared);
      return t.engine->registerLocalMemory(t.shared, kSharedBytes).ToString();
    };
    EXPECT_EQ(remote.run(command), "OK");
  };
  EXPECT_EQ(sendWhileExecutorBlocked(reregister), "PENDING stale");
  EXPECT_EQ(remote.run(firstBytes), "one");
  ASSERT_OK(local.open(name));
  EXPECT_EQ(local.send("new"), "shm");
  EXPECT_EQ(remote.run(firstBytes), "new");
}

TEST_F(SharedMemoryTest, NothingCompletesAfterAFence) {
  connect();
  const auto fence = [this] {
    const auto command = [](ShmTestEngine& t, StringArg peer) {
      return t.engine->fencePeer(peer).ToString();
    };
    EXPECT_EQ(remote.run(command, local.engine->getSegmentName()), "OK");
  };
  EXPECT_EQ(sendWhileExecutorBlocked(fence), "PENDING fenced");
  EXPECT_EQ(remote.run(firstBytes), "one");
}

TEST_F(SharedMemoryTest, OnlyTheRangeOfAWriteThatAnotherTransportAbandonedWaitsForItsFence) {
  connect();
  ASSERT_EQ(local.sendToHeap("tcp", TCP), "tcp");
  remote.freeze();
  for (const TransportType transport : {TCP, SHM}) {
    Request request = local.write("two", local.remote_shared);
    request.transport_hint = transport;
    request.timeout = 100ms;
    EXPECT_EQ(local.outcome(local.submit(request)), "timeout");
  }
  EXPECT_EQ(local.outcome(local.submit(local.write("far", local.remote_shared + 3))), "shm");
  remote.thaw();
  EXPECT_EQ(remote.run(firstBytes), "one");
  EXPECT_EQ(local.send("new"), "shm");
}

TEST_F(SharedMemoryTest, ASuspendedPeerKeepsItsSessionWhileACallWaits) {
  connect({{"control_timeout", "500ms"}});
  remote.freeze();
  std::promise<Status> notified;
  local.engine->sendNotification(local.segment, {"kv", "ready"},
                                 [&notified](const Status& status) { notified.set_value(status); });
  std::this_thread::sleep_for(1s);
  Request request = local.write("two", local.remote_shared);
  request.timeout = 5s;
  EXPECT_EQ(local.outcome(local.submit(request)), "shm");
  remote.thaw();
  EXPECT_OK(notified.get_future().get());
}

/// `local` has a ring to `remote`, and has written "one" to its heap.
class RingTest : public SharedMemoryTest {
 protected:
  void SetUp() override {
    connect();
    ASSERT_EQ(local.sendToHeap("one"), "shm");
  }
};

TEST_F(RingTest, AWriteToASuspendedPeerDoesNotLandAfterItsDeadline) {
  remote.freeze();
  EXPECT_EQ(local.sendToHeap("two", UNSPEC, 200ms), "timeout");
  remote.thaw();
  EXPECT_EQ(remote.run(firstHeapBytes), "one");
  EXPECT_EQ(local.sendToHeap("new"), "shm");
  EXPECT_EQ(remote.run(firstHeapBytes), "new");
}

TEST_F(RingTest, ASuspendedPeersAllocationsAreServedWhileItsRingIsSilent) {
  remote.freeze();
  const Request to_allocation = local.write("two", local.remote_shared);
  const BatchID waiting = local.submit(local.write("two", local.remote_heap));
  std::this_thread::sleep_for(400ms);  // TCP would be down by now.
  EXPECT_EQ(local.outcome(local.submit(to_allocation)), "shm");
  remote.thaw();
  EXPECT_EQ(local.outcome(waiting), "shm");
  EXPECT_EQ(local.report.failovers, 0);
}

TEST_F(RingTest, AKilledPeerEndsTheTaskInItsRingAndLeavesNoMapping) {
  remote.freeze();
  const BatchID batch = local.submit(local.write("two", local.remote_heap));
  remote.kill();
  EXPECT_EQ(local.outcome(batch), "peer_down");
  EXPECT_TRUE(eventually([] { return mappingsWith("memfd:moonquake-ring").empty(); }));
}

TEST_F(RingTest, ScribbledPositionsCostOnlyThatRing) {
  const std::vector<std::string> rings = mappingsWith("memfd:moonquake-ring");
  ASSERT_EQ(rings.size(), 1);
  auto& file = *reinterpret_cast<shm::RingFile*>(std::stoull(rings[0], nullptr, 16));
  remote.freeze();  // It would store its true position again.
  local.onNetworkThread([&file] { file.control[0].written = 3 * shm::kRingBytes; });
  const BatchID batch = local.submit(local.write("two", local.remote_heap));
  EXPECT_TRUE(eventually([] { return mappingsWith("memfd:moonquake-ring").empty(); }));
  remote.thaw();
  EXPECT_EQ(local.outcome(batch), "shm");
  EXPECT_EQ(remote.run(firstHeapBytes), "two");
}

TEST_F(SharedMemoryTest, EitherEndCanLeaveOrdinaryMemoryToTheNetwork) {
  const SettingsMap no_ring = {{"transports/shm/ring", "false"}, {"max_failover_attempts", "0"}};
  connect(no_ring);
  EXPECT_EQ(local.sendToHeap("two"), "tcp");
  const auto send_back = [](ShmTestEngine& t, StringArg owner) {
    return t.open(owner).ok() ? t.sendToHeap("one") : "";
  };
  EXPECT_EQ(remote.run(send_back, local.engine->getSegmentName()), "tcp");
}

TEST_F(SharedMemoryTest, OrdinaryMemoryFailsOverWhileNoRingCanBeMadeAndThenReturns) {
  connect();
  remote.run([](ShmTestEngine& t, StringArg) {
    t.limit.emplace(RLIMIT_FSIZE, 4096);
    return std::string();
  });
  EXPECT_EQ(local.sendToHeap("one"), "tcp");
  remote.run([](ShmTestEngine& t, StringArg) {
    t.limit.reset();
    return std::string();
  });
  EXPECT_TRUE(eventually([this] { return local.sendToHeap("two") == "shm"; }));
  EXPECT_EQ(remote.run(firstHeapBytes), "two");
}

/// The writer is stopped in a copy that is a restartable sequence.
class StoppedWriterTest : public SharedMemoryTest {
 protected:
  void SetUp() override {
    if (os::restartableCpu() < 0) GTEST_SKIP() << "this system has no restartable sequences";
    stopAWriterInMidCopy({});
  }

  /// Resumes the writer and returns the outcome of its write, of which no more may land.
  std::string resume() {
    std::memset(local.shared, 'p', kSharedBytes);
    remote.thaw();
    std::string outcome = remote.awaitResult();
    EXPECT_TRUE(holdsOnly('p'));
    return outcome;
  }
};

TEST_F(StoppedWriterTest, IsFenced) {
  ASSERT_OK(local.engine->fencePeer(name));
  EXPECT_EQ(resume(), "fenced");
}

TEST_F(StoppedWriterTest, CannotReachMemoryThatWasUnregistered) {
  ASSERT_OK(local.engine->unregisterLocalMemory(local.shared));
  EXPECT_EQ(resume(), "stale");
}

TEST_F(StoppedWriterTest, CannotReachTheNextRegistrationOfThatMemory) {
  ASSERT_OK(local.engine->unregisterLocalMemory(local.shared));
  ASSERT_OK(local.engine->registerLocalMemory(local.shared, kSharedBytes));
  EXPECT_EQ(resume(), "stale");
}

TEST_F(StoppedWriterTest, CannotReachAnEngineThatHasShutDown) {
  ASSERT_OK(local.engine->shutdown());
  EXPECT_EQ(resume(), "peer_down");
}

TEST_F(StoppedWriterTest, FinishesItsCopyIfNothingForbidsIt) {
  remote.thaw();
  EXPECT_EQ(remote.awaitResult(), "shm");
  EXPECT_TRUE(std::string(local.shared, 2 * kShmPage) == std::string(2 * kShmPage, 'w'));
}

TEST_F(StoppedWriterTest, DoesNotResumeItsCopyOverItsSuccessorsBytes) {
  if (!startSuccessor()) GTEST_SKIP() << kCannotCopy;
  ASSERT_EQ(writeFromSuccessor(), "shm");
  // The owner does not reply meanwhile, so the writer cannot reconnect under the same name and send
  // its task again.
  local.onNetworkThread([this] {
    remote.thaw();
    std::this_thread::sleep_for(200ms);
    remote.kill();
  });
  local.peek(local.shared);
  EXPECT_TRUE(std::string(local.shared, 2 * kShmPage) == std::string(2 * kShmPage, 's'));
}

/// The writer has no restartable sequences, so its copy continues when it runs again.
class UnstoppableWriterTest : public SharedMemoryTest {
 protected:
  void SetUp() override { ASSERT_EQ(remote.run(dropRseq), ""); }
  void stop() { stopAWriterInMidCopy({{"control_timeout", "1s"}}); }
  static testing::AssertionResult failsMidCopy(const Status& status) {
    return failsWith(status, "in the middle of a copy");
  }
};

TEST_F(UnstoppableWriterTest, FailsAFenceUntilItHasRun) {
  stop();
  EXPECT_TRUE(failsMidCopy(local.engine->fencePeer(name)));
  remote.thaw();
  EXPECT_EQ(remote.awaitResult(), "fenced");
  EXPECT_OK(local.engine->fencePeer(name));
}

TEST_F(UnstoppableWriterTest, HoldsUpAFenceUntilItDies) {
  stopAWriterInMidCopy({});
  auto fenced = std::async(std::launch::async, [this] { return local.engine->fencePeer(name); });
  EXPECT_EQ(fenced.wait_for(30ms), std::future_status::timeout);
  remote.kill();
  EXPECT_OK(fenced.get());
}

TEST_F(UnstoppableWriterTest, IsKnownToBeDeadThoughAnotherProcessHoldsItsSockets) {
  stop();
  const std::vector<FileDescriptor> held = copyRemoteDescriptors();
  if (held.empty()) GTEST_SKIP() << kCannotCopy;
  remote.kill();
  EXPECT_OK(local.engine->fencePeer(name));
}

TEST_F(UnstoppableWriterTest, FailsUnregisteringAndKeepsTheMemoryUntilItHasRun) {
  stop();
  for (int tries = 0; tries < 2; ++tries) {
    ASSERT_TRUE(failsMidCopy(local.engine->unregisterLocalMemory(local.shared)));
  }
  EXPECT_FALSE(local.engine->freeLocalMemory(local.shared).ok());
  EXPECT_FALSE(local.engine->registerLocalMemory(local.shared, kSharedBytes).ok());
  EXPECT_OK(local.engine->unregisterLocalMemory(local.heap.data()));
  remote.thaw();
  EXPECT_EQ(remote.awaitResult(), "stale");
  EXPECT_OK(local.engine->unregisterLocalMemory(local.shared));
  EXPECT_OK(local.engine->freeLocalMemory(local.shared));
}

TEST_F(UnstoppableWriterTest, FailsShutdownAndLaterUnregisteringUntilItHasDied) {
  stop();
  for (int tries = 0; tries < 2; ++tries) ASSERT_TRUE(failsMidCopy(local.engine->shutdown()));
  EXPECT_TRUE(failsMidCopy(local.engine->unregisterLocalMemory(local.shared)));
  EXPECT_FALSE(local.engine->freeLocalMemory(local.shared).ok());
  remote.kill();
  EXPECT_OK(local.engine->shutdown());
  EXPECT_OK(local.engine->unregisterLocalMemory(local.shared));
  EXPECT_OK(local.engine->freeLocalMemory(local.shared));
}

TEST_F(UnstoppableWriterTest, FailsAnUnregisteringThatTheDestructorCutsShort) {
  stop();
  std::promise<Status> outcome;
  local.engine->unregisterLocalMemory(local.shared, 0,
                                      [&](const Status& status) { outcome.set_value(status); });
  local.engine.reset();
  EXPECT_TRUE(failsMidCopy(outcome.get_future().get()));
}

TEST_F(UnstoppableWriterTest, KeepsItsSuccessorOutUntilItHasDied) {
  stop();
  if (!startSuccessor()) GTEST_SKIP() << kCannotCopy;
  const std::string error = writeFromSuccessor();
  EXPECT_NE(error.find("in the middle of a copy"), std::string::npos) << error;
  remote.kill();
  EXPECT_EQ(writeFromSuccessor(), "shm");
}

TEST_F(SharedMemoryTest, NothingLandsAfterUnregisteringWhereverAWriterIsStoppedOrRunning) {
  if (os::restartableCpu() < 0) GTEST_SKIP() << "this system has no restartable sequences";
  static constexpr std::size_t kLarge = 4 << 20;
  static const auto kEnlarge = [](ShmTestEngine& t) {
    void* memory = nullptr;
    t.engine->unregisterLocalMemory(t.shared);
    t.engine->allocateLocalMemory(&memory, kLarge);
    t.shared = static_cast<char*>(std::memset(memory, 'w', kLarge));
    return t.engine->registerLocalMemory(memory, kLarge).ToString();
  };
  remote.run(startEngine);
  name = local.start();
  ASSERT_EQ(remote.run([](ShmTestEngine& t, StringArg) { return kEnlarge(t); }), "OK");
  ASSERT_EQ(kEnlarge(local), "OK");
  const auto write_until_refused = [](ShmTestEngine& t, StringArg target) {
    Status status = t.open(target);
    while (status.ok()) {
      status =
          t.engine->transferSync({{Request::WRITE, t.shared, t.segment, t.remote_shared, kLarge}});
    }
    return status.ToString();
  };
  const std::string poison(kLarge, 'p');
  for (int round = 0; round < 20; ++round) {
    remote.begin(write_until_refused, name);
    local.shared[0] = 'p';
    ASSERT_TRUE(eventually([this] { return std::atomic_ref(local.shared[0]) == 'w'; }));
    if (round % 2 == 0) remote.freeze();
    ASSERT_OK(local.engine->unregisterLocalMemory(local.shared));
    poison.copy(local.shared, kLarge);
    remote.thaw();
    EXPECT_NE(remote.awaitResult().find("stale"), std::string::npos);
    ASSERT_TRUE(std::string_view(local.shared, kLarge) == poison) << round;
    ASSERT_OK(local.engine->registerLocalMemory(local.shared, kLarge));
  }
}

TEST_F(SharedMemoryTest, ACopyEndsUnderADebuggerThatSingleSteps) {
  stopAWriterInMidCopy({});
  if (ptrace(PTRACE_SEIZE, remote.pid(), 0, 0) != 0) GTEST_SKIP() << "ptrace is refused here";
  int steps = 0;
  for (; steps < 1'000'000 && local.shared[2 * kShmPage - 1] != 'w'; ++steps) {
    ASSERT_EQ(waitpid(remote.pid(), nullptr, 0), remote.pid());
    ASSERT_EQ(ptrace(PTRACE_SINGLESTEP, remote.pid(), 0, 0), 0);
  }
  EXPECT_EQ(local.shared[2 * kShmPage - 1], 'w') << steps;
  ASSERT_EQ(waitpid(remote.pid(), nullptr, 0), remote.pid());
  remote.kill();
}

/// Checks that no store to an allocation of `local` is lost while it is registered, mapped by a
/// peer, and unregistered.
class NoLostStoresTest : public SharedMemoryTest {
 protected:
  static constexpr std::size_t kPages = 4096;
  static constexpr std::size_t kSize = kPages * kShmPage;

  void SetUp() override {
    remote.run(startEngine);
    name = local.start();
    ASSERT_OK(local.engine->unregisterLocalMemory(local.shared));
    void* memory = nullptr;
    ASSERT_OK(local.engine->allocateLocalMemory(&memory, kSize));
    pool = static_cast<char*>(std::memset(memory, 0, kSize));
  }

  /// Registers, unregisters and shuts down, and runs `check` after each call. The peer uses the
  /// first three bytes.
  void makeEachCall(const std::function<void(const char* call)>& check) {
    const auto map = [this] {
      const auto command = [](ShmTestEngine& t, StringArg owner) {
        return t.open(owner).ok() ? t.send("one") : "";
      };
      EXPECT_EQ(remote.run(command, name), "shm");
    };
    EXPECT_OK(local.engine->registerLocalMemory(pool, kSize / 2));
    check("registering half");
    map();
    EXPECT_OK(local.engine->unregisterLocalMemory(pool));
    check("unregistering half");
    EXPECT_OK(local.engine->registerLocalMemory(pool, kSize));
    map();
    EXPECT_OK(local.engine->unregisterLocalMemory(pool));
    check("unregistering all");
    EXPECT_OK(local.engine->registerLocalMemory(pool, kSize));
    map();
    EXPECT_OK(local.engine->shutdown());
    check("shutting down");
  }

  std::uint64_t& counter(std::size_t page) const {
    return *reinterpret_cast<std::uint64_t*>(pool + page * kShmPage + 64);
  }

  /// While the calls are made, a thread uses `store` to put an increasing number in every page's
  /// counter, round after round. Each counter must still hold the previous round's number.
  void storeDuringEachCall(
      const std::function<void(std::size_t page, std::uint64_t value)>& store) {
    std::atomic<std::uint64_t> rounds = 0;
    std::atomic<std::size_t> lost = 0;
    const std::jthread storer([&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); ++rounds) {
        for (std::size_t page = 0; page < kPages; ++page) {
          if (counter(page) != rounds) ++lost;
          store(page, rounds + 1);
        }
      }
    });
    makeEachCall([&](const char* call) {
      const std::uint64_t seen = rounds;
      EXPECT_TRUE(eventually([&] { return rounds > seen + 1; }));
      EXPECT_EQ(lost.exchange(0), 0U) << call;
    });
  }

  char* pool = nullptr;
};

TEST_F(NoLostStoresTest, OfAThread) {
  storeDuringEachCall([this](std::size_t page, std::uint64_t value) { counter(page) = value; });
}

TEST_F(NoLostStoresTest, OfASystemCall) {
  const FileDescriptor file(memfd_create("source", MFD_CLOEXEC));
  storeDuringEachCall([&](std::size_t page, std::uint64_t value) {
    if (page == 0) {
      EXPECT_EQ(pwrite(file.fd(), &value, sizeof value, 0), 8);
    }
    EXPECT_EQ(pread(file.fd(), &counter(page), sizeof value, 0), 8);
  });
}

TEST_F(NoLostStoresTest, OfASecondEngine) {
  ShmTestEngine second;
  second.start();
  ASSERT_OK(second.engine->registerLocalMemory(pool, kSize));
  std::vector<Request> requests;
  storeDuringEachCall([&](std::size_t page, std::uint64_t value) {
    requests.push_back({Request::WRITE, second.heap.data(), LOCAL_SEGMENT_ID,
                        addressOf(&counter(page)), sizeof value});
    if (requests.size() < 256) return;
    std::memcpy(second.heap.data(), &value, sizeof value);
    EXPECT_OK(second.engine->transferSync(std::exchange(requests, {})));
  });
}

// A second mapping keeps a reference to the pages, as a NIC's or a GPU's pin does.
TEST_F(NoLostStoresTest, ThroughAPin) {
  void* const pin = mremap(pool, 0, kSize, MREMAP_MAYMOVE);
  ASSERT_NE(pin, MAP_FAILED);
  char mark = 'a';
  makeEachCall([&](const char* call) {
    static_cast<char*>(pin)[kShmPage] = ++mark;
    EXPECT_EQ(pool[kShmPage], mark) << call;
  });
  munmap(pin, kSize);
}

TEST_F(SharedMemoryTest, AForkedChildsStoresDoNotReachItsParent) {
  local.start();
  std::memset(local.shared, 'p', kSharedBytes);
  ChildProcess child = ChildProcess::fork([this] {
    const bool inherited = local.shared[kSharedBytes - 1] == 'p';
    std::memset(local.shared, 'c', kSharedBytes);
    ChildProcess grandchild = ChildProcess::fork([this] { return local.shared[0] == 'c' ? 0 : 1; });
    return grandchild.wait() == 0 && inherited ? 0 : 1;
  });
  EXPECT_EQ(child.wait(), 0);
  EXPECT_TRUE(holdsOnly('p'));
}

TEST_F(SharedMemoryTest, UnregisteringASourceWaitsForTheCopyThatUsesIt) {
  remote.run(startEngine);
  local.start();
  const auto command = [](ShmTestEngine& writer, StringArg target) {
    if (!writer.open(target).ok() || writer.send("one") != "shm") return std::string("no path");
    static std::atomic<bool> copying = false;
    static std::atomic<bool> may_continue = false;
    static char* source = writer.shared;
    mprotect(source, kShmPage, PROT_NONE);
    std::signal(SIGSEGV, [](int) {
      for (copying = true; !may_continue;) continue;
      mprotect(source, kShmPage, PROT_READ);
    });
    const std::jthread copier([&writer] {
      writer.submit({Request::WRITE, source, writer.segment, writer.remote_shared, kShmPage});
    });
    eventually([] { return copying.load(); });
    auto unregistered = std::async(
        std::launch::async, [&writer] { return writer.engine->unregisterLocalMemory(source); });
    const bool waited = unregistered.wait_for(30ms) == std::future_status::timeout;
    may_continue = true;
    return (waited ? "waited: " : "did not wait: ") + unregistered.get().ToString();
  };
  EXPECT_EQ(remote.run(command, local.engine->getSegmentName()), "waited: OK");
}

TEST_F(SharedMemoryTest, ReachesAnotherUsersProcess) {
  if (const std::string why = remote.run(becomeNobody); !why.empty()) GTEST_SKIP() << why;
  connect();
  EXPECT_EQ(remote.run(firstBytes), "one");
  EXPECT_EQ(local.sendToHeap("two"), "shm");
  EXPECT_EQ(remote.run(firstHeapBytes), "two");
}

TEST_F(SharedMemoryTest, AnotherUserMapsWholeAllocationsAndReachesPartsByTheRingWithNoFailover) {
  if (const std::string why = remote.run(becomeNobody); !why.empty()) GTEST_SKIP() << why;
  remote.run([](ShmTestEngine& t, StringArg) { return t.start({{"max_failover_attempts", "0"}}); });
  name = local.start();
  const auto send = [](ShmTestEngine& t, StringArg owner) {
    return t.open(owner).ok() ? t.send("one") : "";
  };
  EXPECT_EQ(remote.run(send, name), "shm");
  ASSERT_OK(local.engine->unregisterLocalMemory(local.shared));
  ASSERT_OK(local.engine->registerLocalMemory(local.shared + kShmPage, kShmPage));
  EXPECT_EQ(remote.run(send, name), "shm");
  EXPECT_EQ(mappingsWith("memfd:moonquake-ring").size(), 1);
  EXPECT_EQ(local.peek(local.shared + kShmPage), "one");
}

TEST_F(SharedMemoryTest, APeerInAnotherNetworkNamespaceIsReachedByTcpWithNoFailover) {
  name = remote.run(startEngine);
  // Its TCP sockets stay in the namespace where they were created, so it is still reachable.
  const auto move_away = [](ShmTestEngine& t, StringArg) {
    const auto moved = std::make_shared<std::promise<bool>>();
    t.onNetworkThread([moved] { moved->set_value(unshare(CLONE_NEWNET) == 0); });
    return std::string(moved->get_future().get() ? ""
                                                 : "this user cannot make a network namespace");
  };
  if (const std::string why = remote.run(move_away); !why.empty()) GTEST_SKIP() << why;
  local.start({{"max_failover_attempts", "0"}});
  ASSERT_OK(local.open(name));
  EXPECT_EQ(local.send("one"), "tcp");
  EXPECT_EQ(remote.run(firstBytes), "one");
}

TEST_F(SharedMemoryTest, FailsOverWhileThePeerCannotShareAndThenReturns) {
  name = remote.run(startEngine);
  local.start();
  ASSERT_OK(local.open(name));
  ASSERT_EQ(local.sendToHeap("tcp", TCP), "tcp");
  // The next session's InFlightCopiesPage is larger than this limit.
  remote.run([](ShmTestEngine& t, StringArg) {
    t.limit.emplace(RLIMIT_FSIZE, 4096);
    return std::string();
  });
  remote.run([](ShmTestEngine& t, StringArg peer) { return t.engine->fencePeer(peer).ToString(); },
             local.engine->getSegmentName());
  ASSERT_OK(local.open(name));
  EXPECT_EQ(local.send("one"), "tcp");
  remote.run([](ShmTestEngine& t, StringArg) {
    t.limit.reset();
    return std::string();
  });
  EXPECT_TRUE(eventually([this] { return local.send("two") == "shm"; }));
  EXPECT_EQ(remote.run(firstBytes), "two");
}

TEST_F(SharedMemoryTest, ABatchReachesManyPartsOfOneAllocation) {
  constexpr std::size_t kParts = 100;
  name = remote.run(startEngine);
  const std::uint64_t pool = std::stoull(remote.run([](ShmTestEngine& t, StringArg) {
    void* memory = nullptr;
    t.engine->allocateLocalMemory(&memory, kParts * kShmPage);
    t.shared = static_cast<char*>(memory);
    for (std::size_t i = 0; i < kParts; ++i)
      t.engine->registerLocalMemory(t.shared + i * kShmPage, kShmPage);
    return std::to_string(addressOf(memory));
  }));
  local.start({{"transports/tcp/enable", "false"}});
  ASSERT_OK(local.open(name));
  std::vector<Request> requests(kParts);
  for (std::size_t i = 0; i < kParts; ++i) requests[i] = local.write("x", pool + i * kShmPage + i);
  ASSERT_OK(local.engine->transferSync(requests));
  const auto count_marks = [](ShmTestEngine& t, StringArg) {
    std::size_t marks = 0;
    for (std::size_t i = 0; i < kParts; ++i) marks += t.shared[i * kShmPage + i] == 'x' ? 1 : 0;
    return std::to_string(marks);
  };
  EXPECT_EQ(remote.run(count_marks), std::to_string(kParts));
}

TEST_F(SharedMemoryTest, HasNoNameInAnyFileSystem) {
  connect();
  const std::vector<std::string> shared = mappingsWith("-s ");
  EXPECT_GE(mappingsWith("/memfd:moonquake").size(), 4);
  for (const std::string& line : shared)
    EXPECT_EQ(line.find("/dev/shm"), std::string::npos) << line;
}

TEST_F(SharedMemoryTest, AReadOnlyPeersMappingCannotBeMadeWritable) {
  name = remote.run(startEngine);
  remote.run([](ShmTestEngine& t, StringArg) {
    t.engine->unregisterLocalMemory(t.shared);
    std::memcpy(t.shared, "old", 4);
    return t.engine->registerLocalMemory(t.shared, kSharedBytes, kGlobalReadOnly).ToString();
  });
  local.start();
  ASSERT_OK(local.open(name));
  Request read = local.write("...", local.remote_shared);
  read.opcode = Request::READ;
  ASSERT_EQ(local.outcome(local.submit(read)), "shm");
  EXPECT_EQ(local.heap.substr(0, 3), "old");

  int refused = 0;
  for (const std::string& line : mappingsWith("/memfd:moonquake")) {
    if (line.find("r--s") == std::string::npos) continue;
    void* start = reinterpret_cast<void*>(std::stoull(line, nullptr, 16));
    refused += mprotect(start, kShmPage, PROT_READ | PROT_WRITE) != 0 ? 1 : 0;
  }
  EXPECT_EQ(refused, 2);  // These are the buffer and the owner page.
}

}  // namespace
}  // namespace moonquake::test
