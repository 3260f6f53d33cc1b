// Shared memory between real processes, which are killed, stopped and started again.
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
#include "tests/support/engine_pair_fixture.h"

namespace moonquake::test {
namespace {

using namespace std::chrono_literals;
using Text = const std::string&;

constexpr std::size_t kShared = 64 << 10;
constexpr std::size_t kShmPage = 4096;
constexpr const char* kCannotCopy = "this process cannot copy its child's descriptors";

/// An engine with default transports, a buffer that it allocated and one that it did not.
struct Tenant {
  std::string start(const Settings& settings = {}) {
    engine.emplace(makeConfig(settings, {{"transports/rdma/enable", "false"},
                                         {"transfer_timeout", "60s"},
                                         {"control_timeout", "30s"},
                                         {"log_level", "off"}}),
                   EngineOptions{.env = env});
    void* memory = nullptr;
    Status status = engine->allocateLocalMemory(&memory, kShared);
    shared = static_cast<char*>(memory);
    if (status.ok()) status = engine->registerLocalMemory(shared, kShared);
    if (status.ok()) status = engine->registerLocalMemory(heap.data(), heap.size());
    return status.ok() ? engine->getSegmentName() : status.ToString();
  }

  Status open(Text name) {
    SegmentInfo info;
    Status status = engine->openSegment(segment, name);
    if (status.ok()) status = engine->getSegmentInfo(segment, info);
    for (const SegmentInfo::Buffer& buffer : info.buffers) {
      (buffer.length == heap.size() ? far_heap : far_shared) = buffer.base;
    }
    return status;
  }

  /// From the heap.
  Request write(Text bytes, std::uint64_t to) {
    bytes.copy(heap.data(), bytes.size());
    return {Request::WRITE, heap.data(), segment, to, bytes.size()};
  }

  BatchID submit(const Request& request) {
    const BatchID batch = engine->allocateBatch(1);
    EXPECT_OK(engine->submitTransfer(batch, {request}));
    return batch;
  }

  /// The transport that completed it, or why it failed.
  std::string outcome(BatchID batch) {
    const bool completed = engine->waitTransferCompletion(batch).ok();
    EXPECT_OK(engine->getTaskReport(batch, 0, report));
    return std::string(completed ? toString(report.transport) : toString(report.reason));
  }

  std::string send(Text bytes) { return outcome(submit(write(bytes, far_shared))); }

  /// Runs `work` on the thread that owns the engine's sessions.
  void onNetworkThread(const Closure& work) {
    engine->sendNotification(LOCAL_SEGMENT_ID, {}, [work](const Status&) { work(); });
  }

  /// Read by the thread that TCP writes with: what orders the two lies in another process, where
  /// ThreadSanitizer cannot see it.
  std::string peek(const char* memory) {
    const auto bytes = std::make_shared<std::promise<std::string>>();
    onNetworkThread([bytes, memory] { bytes->set_value({memory, 3}); });
    return bytes->get_future().get();
  }

  std::string heap = std::string(1000, 0);
  std::shared_ptr<Env> env;
  std::optional<TransferEngine> engine;
  char* shared = nullptr;
  SegmentID segment = 0;
  std::uint64_t far_shared = 0;
  std::uint64_t far_heap = 0;
  TaskReport report;
  std::optional<Limit> limit;
};

std::string startTenant(Tenant& tenant, Text port) {
  return tenant.start({{"rpc_server_port", port.empty() ? "0" : port}});
}
std::string firstBytes(Tenant& tenant, Text) { return tenant.peek(tenant.shared); }

/// Afterwards the thread copies as it would on a system with no restartable sequences.
std::string dropRseq(Tenant&, Text) {
#if __has_include(<sys/rseq.h>)
  void* area = static_cast<char*>(__builtin_thread_pointer()) + __rseq_offset;
  syscall(SYS_rseq, area, std::max(__rseq_size, 32U), RSEQ_FLAG_UNREGISTER, RSEQ_SIG);
#endif
  return os::restartableCpu() < 0 ? "" : "still registered";
}

std::string becomeNobody(Tenant&, Text) {
  const bool done = setuid(65534) == 0;
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // A change of user clears it.
  return done ? "" : "only root can start a process of another user";
}

class SharedMemory : public testing::Test {
 protected:
  /// `here` has written "one" to `there`.
  void connect(const Settings& settings = {}) {
    name = there.run(startTenant);
    here.start(settings);
    ASSERT_OK(here.open(name));
    ASSERT_EQ(here.send("one"), "shm");
  }

  /// Submits a write while this engine can hear nothing from its peer, having first run `event`.
  /// Returns the status that it had at once, and then its outcome.
  std::string sendUnaware(const Closure& event) {
    const auto stalled = std::make_shared<std::promise<void>>();
    std::promise<void> released;
    here.onNetworkThread([stalled, release = released.get_future().share()] {
      stalled->set_value();
      release.wait();
    });
    stalled->get_future().wait();
    event();
    const BatchID batch = here.submit(here.write("two", here.far_shared));
    TransferStatus at_once;
    EXPECT_OK(here.engine->getTransferStatus(batch, at_once));
    released.set_value();
    return std::string(toString(at_once.s)) + " " + here.outcome(batch);
  }

  /// `there` has stopped in the middle of a write of two pages to `here`.
  void stopAWriterInMidCopy(const Settings& settings) {
    name = there.run(startTenant);
    there.begin(
        [](Tenant& writer, Text target) {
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
              {Request::WRITE, writer.shared, writer.segment, writer.far_shared, 2 * kShmPage}));
        },
        here.start(settings));
    there.awaitFrozen();
  }

  /// `successor` writes two pages of 's' to `here`.
  std::string writeFromSuccessor() {
    const auto order = [](Tenant& t, Text target) {
      if (const Status status = t.open(target); !status.ok()) return status.ToString();
      std::memset(t.shared, 's', 2 * kShmPage);
      return t.outcome(t.submit({Request::WRITE, t.shared, t.segment, t.far_shared, 2 * kShmPage}));
    };
    return successor.run(order, here.engine->getSegmentName());
  }

  /// Copies of the descriptors of `there`. Empty if the kernel refuses.
  std::vector<os::Descriptor> copyItsDescriptors() const {
    const os::Descriptor process(static_cast<int>(syscall(SYS_pidfd_open, there.pid(), 0)));
    std::vector<os::Descriptor> copies;
    for (int fd = 3; fd < 256; ++fd) {
      os::Descriptor copy(static_cast<int>(syscall(SYS_pidfd_getfd, process.fd(), fd, 0)));
      if (copy) copies.push_back(std::move(copy));
    }
    return copies;
  }

  /// `successor` takes the port of `there`, which is stopped, and so its name.
  bool startSuccessor() {
    const std::vector<os::Descriptor> copies = copyItsDescriptors();
    for (const os::Descriptor& copy : copies) {
      int listens = 0;
      socklen_t size = sizeof listens;
      getsockopt(copy.fd(), SOL_SOCKET, SO_ACCEPTCONN, &listens, &size);
      if (listens != 0) shutdown(copy.fd(), SHUT_RD);
    }
    if (copies.empty()) return false;
    EXPECT_EQ(successor.run(startTenant, name.substr(name.rfind(':') + 1)), name);
    return true;
  }

  bool holdsOnly(char byte) const {
    return std::string(here.shared, kShared) == std::string(kShared, byte);
  }

  Child<Tenant> there, successor;
  Tenant here;
  std::string name;
};

TEST_F(SharedMemory, ServesWhatTheEngineAllocatedAndLeavesTheRestToTheNetwork) {
  connect({{"max_failover_attempts", "0"}});
  EXPECT_EQ(there.run(firstBytes), "one");
  EXPECT_EQ(here.outcome(here.submit(here.write("two", here.far_heap))), "tcp");
  EXPECT_EQ(there.run([](Tenant& t, Text) { return t.peek(t.heap.data()); }), "two");
}

TEST_F(SharedMemory, ARequestNeedsNoThreadOfEitherEngine) {
  connect();
  EXPECT_EQ(sendUnaware([this] { there.freeze(); }), "COMPLETED shm");
  there.thaw();
  EXPECT_EQ(there.run(firstBytes), "two");
}

/// Runs `event` while all the executor's work is done by a borrowed thread, which then ends.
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

TEST_F(SharedMemory, AnOwnerOutlivesTheThreadThatItBorrowedToAnswerItsFirstPeer) {
  const auto env = std::make_shared<NetworkKeepingEnv>();
  here.env = env;
  there.run(startTenant);
  name = here.start();
  whileAThreadIsBorrowed(*env->network, [this] {
    const auto open = [](Tenant& peer, Text owner) { return peer.open(owner).ToString(); };
    EXPECT_EQ(there.run(open, name), "OK");
  });
  EXPECT_EQ(there.run([](Tenant& peer, Text) { return peer.send("one"); }), "shm");
}

TEST_F(SharedMemory, NothingCompletesToAKilledPeer) {
  connect();
  EXPECT_EQ(sendUnaware([this] { there.kill(); }), "PENDING peer_down");
  EXPECT_TRUE(eventually([] { return mappingsWith("memfd:moonquake-ledger").empty(); }));
}

TEST_F(SharedMemory, NothingCompletesToARestartedPeerUntilItIsOpenedAgain) {
  connect();
  const auto restart = [this] {
    there.kill();
    EXPECT_EQ(successor.run(startTenant, name.substr(name.rfind(':') + 1)), name);
  };
  EXPECT_EQ(sendUnaware(restart), "PENDING stale");
  EXPECT_EQ(successor.run(firstBytes), std::string(3, 0));
  ASSERT_OK(here.open(name));
  EXPECT_EQ(here.send("new"), "shm");
  EXPECT_EQ(successor.run(firstBytes), "new");
}

TEST_F(SharedMemory, NothingCompletesToARegistrationThatWasReplaced) {
  connect();
  const auto reregister = [this] {
    const auto order = [](Tenant& t, Text) {
      t.engine->unregisterLocalMemory(t.shared);
      return t.engine->registerLocalMemory(t.shared, kShared).ToString();
    };
    EXPECT_EQ(there.run(order), "OK");
  };
  EXPECT_EQ(sendUnaware(reregister), "PENDING stale");
  EXPECT_EQ(there.run(firstBytes), "one");
  ASSERT_OK(here.open(name));
  EXPECT_EQ(here.send("new"), "shm");
  EXPECT_EQ(there.run(firstBytes), "new");
}

TEST_F(SharedMemory, NothingCompletesAfterAFence) {
  connect();
  const auto fence = [this] {
    const auto order = [](Tenant& t, Text peer) { return t.engine->fencePeer(peer).ToString(); };
    EXPECT_EQ(there.run(order, here.engine->getSegmentName()), "OK");
  };
  EXPECT_EQ(sendUnaware(fence), "PENDING fenced");
  EXPECT_EQ(there.run(firstBytes), "one");
}

TEST_F(SharedMemory, WaitsForTheFenceOfAWriteThatAnotherTransportAbandoned) {
  connect();
  ASSERT_EQ(here.outcome(here.submit(here.write("tcp", here.far_heap))), "tcp");
  there.freeze();
  for (const std::uint64_t address : {here.far_heap, here.far_shared}) {
    Request request = here.write("two", address);
    request.timeout = 100ms;
    EXPECT_EQ(here.outcome(here.submit(request)), "timeout");
  }
  there.thaw();
  EXPECT_EQ(there.run(firstBytes), "one");
  EXPECT_EQ(here.send("new"), "shm");
}

/// A writer whose copy is in a restartable sequence.
class StoppedWriter : public SharedMemory {
 protected:
  void SetUp() override {
    if (os::restartableCpu() < 0) GTEST_SKIP() << "this system has no restartable sequences";
    stopAWriterInMidCopy({});
  }

  /// The outcome of its write, none of which may land now.
  std::string resume() {
    std::memset(here.shared, 'p', kShared);
    there.thaw();
    std::string outcome = there.answer();
    EXPECT_TRUE(holdsOnly('p'));
    return outcome;
  }
};

TEST_F(StoppedWriter, IsFenced) {
  ASSERT_OK(here.engine->fencePeer(name));
  EXPECT_EQ(resume(), "fenced");
}

TEST_F(StoppedWriter, CannotReachMemoryThatWasUnregistered) {
  ASSERT_OK(here.engine->unregisterLocalMemory(here.shared));
  EXPECT_EQ(resume(), "stale");
}

TEST_F(StoppedWriter, CannotReachTheNextRegistrationOfThatMemory) {
  ASSERT_OK(here.engine->unregisterLocalMemory(here.shared));
  ASSERT_OK(here.engine->registerLocalMemory(here.shared, kShared));
  EXPECT_EQ(resume(), "stale");
}

TEST_F(StoppedWriter, CannotReachAnEngineThatHasShutDown) {
  ASSERT_OK(here.engine->shutdown());
  EXPECT_EQ(resume(), "peer_down");
}

TEST_F(StoppedWriter, FinishesItsCopyIfNothingForbidsIt) {
  there.thaw();
  EXPECT_EQ(there.answer(), "shm");
  EXPECT_TRUE(std::string(here.shared, 2 * kShmPage) == std::string(2 * kShmPage, 'w'));
}

TEST_F(StoppedWriter, DoesNotResumeItsCopyOverItsSuccessorsBytes) {
  if (!startSuccessor()) GTEST_SKIP() << kCannotCopy;
  ASSERT_EQ(writeFromSuccessor(), "shm");
  // The owner does not answer meanwhile, so the writer cannot send its task again as a namesake.
  here.onNetworkThread([this] {
    there.thaw();
    std::this_thread::sleep_for(200ms);
    there.kill();
  });
  here.peek(here.shared);
  EXPECT_TRUE(std::string(here.shared, 2 * kShmPage) == std::string(2 * kShmPage, 's'));
}

/// A writer with no restartable sequences, whose copy goes on when it runs again.
class UnstoppableWriter : public SharedMemory {
 protected:
  void SetUp() override { ASSERT_EQ(there.run(dropRseq), ""); }
  void stop() { stopAWriterInMidCopy({{"control_timeout", "1s"}}); }
  static testing::AssertionResult saysSo(const Status& status) {
    return failsWith(status, "in the middle of a copy");
  }
};

TEST_F(UnstoppableWriter, FailsAFenceUntilItHasRun) {
  stop();
  EXPECT_TRUE(saysSo(here.engine->fencePeer(name)));
  there.thaw();
  EXPECT_EQ(there.answer(), "fenced");
  EXPECT_OK(here.engine->fencePeer(name));
}

TEST_F(UnstoppableWriter, HoldsUpAFenceUntilItDies) {
  stopAWriterInMidCopy({});
  auto fenced = std::async(std::launch::async, [this] { return here.engine->fencePeer(name); });
  EXPECT_EQ(fenced.wait_for(30ms), std::future_status::timeout);
  there.kill();
  EXPECT_OK(fenced.get());
}

TEST_F(UnstoppableWriter, IsKnownToBeDeadThoughAnotherProcessHoldsItsSockets) {
  stop();
  const std::vector<os::Descriptor> held = copyItsDescriptors();
  if (held.empty()) GTEST_SKIP() << kCannotCopy;
  there.kill();
  EXPECT_OK(here.engine->fencePeer(name));
}

TEST_F(UnstoppableWriter, FailsUnregisteringAndKeepsTheMemoryUntilItHasRun) {
  stop();
  for (int tries = 0; tries < 2; ++tries) {
    ASSERT_TRUE(saysSo(here.engine->unregisterLocalMemory(here.shared)));
  }
  EXPECT_FALSE(here.engine->freeLocalMemory(here.shared).ok());
  EXPECT_FALSE(here.engine->registerLocalMemory(here.shared, kShared).ok());
  EXPECT_OK(here.engine->unregisterLocalMemory(here.heap.data()));
  there.thaw();
  EXPECT_EQ(there.answer(), "stale");
  EXPECT_OK(here.engine->unregisterLocalMemory(here.shared));
  EXPECT_OK(here.engine->freeLocalMemory(here.shared));
}

TEST_F(UnstoppableWriter, FailsShutdownAndLaterUnregisteringUntilItHasDied) {
  stop();
  for (int tries = 0; tries < 2; ++tries) ASSERT_TRUE(saysSo(here.engine->shutdown()));
  EXPECT_TRUE(saysSo(here.engine->unregisterLocalMemory(here.shared)));
  EXPECT_FALSE(here.engine->freeLocalMemory(here.shared).ok());
  there.kill();
  EXPECT_OK(here.engine->shutdown());
  EXPECT_OK(here.engine->unregisterLocalMemory(here.shared));
  EXPECT_OK(here.engine->freeLocalMemory(here.shared));
}

TEST_F(UnstoppableWriter, FailsAnUnregisteringThatTheDestructorCutsShort) {
  stop();
  std::promise<Status> outcome;
  here.engine->unregisterLocalMemory(here.shared, 0,
                                     [&](const Status& status) { outcome.set_value(status); });
  here.engine.reset();
  EXPECT_TRUE(saysSo(outcome.get_future().get()));
}

TEST_F(UnstoppableWriter, KeepsItsSuccessorOutUntilItHasDied) {
  stop();
  if (!startSuccessor()) GTEST_SKIP() << kCannotCopy;
  const std::string refusal = writeFromSuccessor();
  EXPECT_NE(refusal.find("in the middle of a copy"), std::string::npos) << refusal;
  there.kill();
  EXPECT_EQ(writeFromSuccessor(), "shm");
}

TEST_F(SharedMemory, NothingLandsAfterUnregisteringWhereverAWriterIsStoppedOrRunning) {
  if (os::restartableCpu() < 0) GTEST_SKIP() << "this system has no restartable sequences";
  static constexpr std::size_t kLarge = 4 << 20;
  static const auto kEnlarge = [](Tenant& t) {
    void* memory = nullptr;
    t.engine->unregisterLocalMemory(t.shared);
    t.engine->allocateLocalMemory(&memory, kLarge);
    t.shared = static_cast<char*>(std::memset(memory, 'w', kLarge));
    return t.engine->registerLocalMemory(memory, kLarge).ToString();
  };
  there.run(startTenant);
  name = here.start();
  ASSERT_EQ(there.run([](Tenant& t, Text) { return kEnlarge(t); }), "OK");
  ASSERT_EQ(kEnlarge(here), "OK");
  const auto write_until_refused = [](Tenant& t, Text target) {
    Status status = t.open(target);
    while (status.ok()) {
      status =
          t.engine->transferSync({{Request::WRITE, t.shared, t.segment, t.far_shared, kLarge}});
    }
    return status.ToString();
  };
  const std::string poison(kLarge, 'p');
  for (int round = 0; round < 20; ++round) {
    there.begin(write_until_refused, name);
    here.shared[0] = 'p';
    ASSERT_TRUE(eventually([this] { return std::atomic_ref(here.shared[0]) == 'w'; }));
    if (round % 2 == 0) there.freeze();
    ASSERT_OK(here.engine->unregisterLocalMemory(here.shared));
    poison.copy(here.shared, kLarge);
    there.thaw();
    EXPECT_NE(there.answer().find("stale"), std::string::npos);
    ASSERT_TRUE(std::string_view(here.shared, kLarge) == poison) << round;
    ASSERT_OK(here.engine->registerLocalMemory(here.shared, kLarge));
  }
}

TEST_F(SharedMemory, ACopyEndsUnderADebuggerThatSingleSteps) {
  stopAWriterInMidCopy({});
  if (ptrace(PTRACE_SEIZE, there.pid(), 0, 0) != 0) GTEST_SKIP() << "ptrace is refused here";
  int steps = 0;
  for (; steps < 1'000'000 && here.shared[2 * kShmPage - 1] != 'w'; ++steps) {
    ASSERT_EQ(waitpid(there.pid(), nullptr, 0), there.pid());
    ASSERT_EQ(ptrace(PTRACE_SINGLESTEP, there.pid(), 0, 0), 0);
  }
  EXPECT_EQ(here.shared[2 * kShmPage - 1], 'w') << steps;
  ASSERT_EQ(waitpid(there.pid(), nullptr, 0), there.pid());
  there.kill();
}

/// An allocation of `here`, of which a peer may have mapped some, and the calls that change that.
class NoLostStores : public SharedMemory {
 protected:
  static constexpr std::size_t kPages = 4096;
  static constexpr std::size_t kSize = kPages * kShmPage;

  void SetUp() override {
    there.run(startTenant);
    name = here.start();
    ASSERT_OK(here.engine->unregisterLocalMemory(here.shared));
    void* memory = nullptr;
    ASSERT_OK(here.engine->allocateLocalMemory(&memory, kSize));
    pool = static_cast<char*>(std::memset(memory, 0, kSize));
  }

  /// `check` runs after each call. The peer uses the first three bytes.
  void makeEachCall(const std::function<void(const char* call)>& check) {
    const auto map = [this] {
      const auto order = [](Tenant& t, Text owner) {
        return t.open(owner).ok() ? t.send("one") : "";
      };
      EXPECT_EQ(there.run(order, name), "shm");
    };
    EXPECT_OK(here.engine->registerLocalMemory(pool, kSize / 2));
    check("registering half");
    map();
    EXPECT_OK(here.engine->unregisterLocalMemory(pool));
    check("unregistering half");
    EXPECT_OK(here.engine->registerLocalMemory(pool, kSize));
    map();
    EXPECT_OK(here.engine->unregisterLocalMemory(pool));
    check("unregistering all");
    EXPECT_OK(here.engine->registerLocalMemory(pool, kSize));
    map();
    EXPECT_OK(here.engine->shutdown());
    check("shutting down");
  }

  std::uint64_t& counter(std::size_t page) const {
    return *reinterpret_cast<std::uint64_t*>(pool + page * kShmPage + 64);
  }

  /// Meanwhile a thread has `store` put a rising number in the counter of every page, round after
  /// round. Each counter must still hold the number of the round before.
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

TEST_F(NoLostStores, OfAThread) {
  storeDuringEachCall([this](std::size_t page, std::uint64_t value) { counter(page) = value; });
}

TEST_F(NoLostStores, OfASystemCall) {
  const os::Descriptor file(memfd_create("source", MFD_CLOEXEC));
  storeDuringEachCall([&](std::size_t page, std::uint64_t value) {
    if (page == 0) {
      EXPECT_EQ(pwrite(file.fd(), &value, sizeof value, 0), 8);
    }
    EXPECT_EQ(pread(file.fd(), &counter(page), sizeof value, 0), 8);
  });
}

TEST_F(NoLostStores, OfASecondEngine) {
  Tenant second;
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

// A second mapping holds on to the pages as a NIC's or a GPU's pin does.
TEST_F(NoLostStores, ThroughAPin) {
  void* const pin = mremap(pool, 0, kSize, MREMAP_MAYMOVE);
  ASSERT_NE(pin, MAP_FAILED);
  char mark = 'a';
  makeEachCall([&](const char* call) {
    static_cast<char*>(pin)[kShmPage] = ++mark;
    EXPECT_EQ(pool[kShmPage], mark) << call;
  });
  munmap(pin, kSize);
}

TEST_F(SharedMemory, AForkedChildsStoresDoNotReachItsParent) {
  here.start();
  std::memset(here.shared, 'p', kShared);
  const pid_t child = fork();
  if (child == 0) {
    const bool inherited = here.shared[kShared - 1] == 'p';
    std::memset(here.shared, 'c', kShared);
    if (fork() == 0) _exit(here.shared[0] == 'c' ? 0 : 1);
    int grandchild = -1;
    wait(&grandchild);
    _exit(inherited && grandchild == 0 ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(holdsOnly('p'));
}

TEST_F(SharedMemory, UnregisteringASourceWaitsForTheCopyThatUsesIt) {
  there.run(startTenant);
  here.start();
  const auto order = [](Tenant& writer, Text target) {
    if (!writer.open(target).ok() || writer.send("one") != "shm") return std::string("no path");
    static std::atomic<bool> copying = false;
    static std::atomic<bool> may_go_on = false;
    static char* source = writer.shared;
    mprotect(source, kShmPage, PROT_NONE);
    std::signal(SIGSEGV, [](int) {
      for (copying = true; !may_go_on;) continue;
      mprotect(source, kShmPage, PROT_READ);
    });
    const std::jthread copier([&writer] {
      writer.submit({Request::WRITE, source, writer.segment, writer.far_shared, kShmPage});
    });
    eventually([] { return copying.load(); });
    auto gone = std::async(std::launch::async,
                           [&writer] { return writer.engine->unregisterLocalMemory(source); });
    const bool waited = gone.wait_for(30ms) == std::future_status::timeout;
    may_go_on = true;
    return (waited ? "waited: " : "did not wait: ") + gone.get().ToString();
  };
  EXPECT_EQ(there.run(order, here.engine->getSegmentName()), "waited: OK");
}

TEST_F(SharedMemory, ReachesAnotherUsersProcess) {
  if (const std::string why = there.run(becomeNobody); !why.empty()) GTEST_SKIP() << why;
  connect();
  EXPECT_EQ(there.run(firstBytes), "one");
}

TEST_F(SharedMemory, AnotherUserMapsWholeAllocationsAndReachesPartsByTcpWithNoFailover) {
  if (const std::string why = there.run(becomeNobody); !why.empty()) GTEST_SKIP() << why;
  there.run([](Tenant& t, Text) { return t.start({{"max_failover_attempts", "0"}}); });
  name = here.start();
  const auto send = [](Tenant& t, Text owner) { return t.open(owner).ok() ? t.send("one") : ""; };
  EXPECT_EQ(there.run(send, name), "shm");
  ASSERT_OK(here.engine->unregisterLocalMemory(here.shared));
  ASSERT_OK(here.engine->registerLocalMemory(here.shared + kShmPage, kShmPage));
  EXPECT_EQ(there.run(send, name), "tcp");
  EXPECT_EQ(here.peek(here.shared + kShmPage), "one");
}

TEST_F(SharedMemory, APeerInAnotherNetworkNamespaceIsReachedByTcpWithNoFailover) {
  name = there.run(startTenant);
  // Its TCP sockets stay where they were made, so it can still be dialled.
  const auto move_away = [](Tenant& t, Text) {
    const auto moved = std::make_shared<std::promise<bool>>();
    t.onNetworkThread([moved] { moved->set_value(unshare(CLONE_NEWNET) == 0); });
    return std::string(moved->get_future().get() ? ""
                                                 : "this user cannot make a network namespace");
  };
  if (const std::string why = there.run(move_away); !why.empty()) GTEST_SKIP() << why;
  here.start({{"max_failover_attempts", "0"}});
  ASSERT_OK(here.open(name));
  EXPECT_EQ(here.send("one"), "tcp");
  EXPECT_EQ(there.run(firstBytes), "one");
}

TEST_F(SharedMemory, FailsOverWhileThePeerCannotShareAndThenReturns) {
  name = there.run(startTenant);
  here.start();
  ASSERT_OK(here.open(name));
  ASSERT_EQ(here.outcome(here.submit(here.write("tcp", here.far_heap))), "tcp");
  // The next session's ledger is larger than that.
  there.run([](Tenant& t, Text) {
    t.limit.emplace(RLIMIT_FSIZE, 4096);
    return std::string();
  });
  there.run([](Tenant& t, Text peer) { return t.engine->fencePeer(peer).ToString(); },
            here.engine->getSegmentName());
  ASSERT_OK(here.open(name));
  EXPECT_EQ(here.send("one"), "tcp");
  there.run([](Tenant& t, Text) {
    t.limit.reset();
    return std::string();
  });
  EXPECT_TRUE(eventually([this] { return here.send("two") == "shm"; }));
  EXPECT_EQ(there.run(firstBytes), "two");
}

TEST_F(SharedMemory, ABatchReachesManyPartsOfOneAllocation) {
  constexpr std::size_t kParts = 100;
  name = there.run(startTenant);
  const std::uint64_t pool = std::stoull(there.run([](Tenant& t, Text) {
    void* memory = nullptr;
    t.engine->allocateLocalMemory(&memory, kParts * kShmPage);
    t.shared = static_cast<char*>(memory);
    for (std::size_t i = 0; i < kParts; ++i)
      t.engine->registerLocalMemory(t.shared + i * kShmPage, kShmPage);
    return std::to_string(addressOf(memory));
  }));
  here.start({{"transports/tcp/enable", "false"}});
  ASSERT_OK(here.open(name));
  std::vector<Request> requests(kParts);
  for (std::size_t i = 0; i < kParts; ++i) requests[i] = here.write("x", pool + i * kShmPage + i);
  ASSERT_OK(here.engine->transferSync(requests));
  const auto count_marks = [](Tenant& t, Text) {
    std::size_t marks = 0;
    for (std::size_t i = 0; i < kParts; ++i) marks += t.shared[i * kShmPage + i] == 'x' ? 1 : 0;
    return std::to_string(marks);
  };
  EXPECT_EQ(there.run(count_marks), std::to_string(kParts));
}

TEST_F(SharedMemory, HasNoNameInAnyFileSystem) {
  connect();
  const std::vector<std::string> shared = mappingsWith("-s ");
  EXPECT_GE(mappingsWith("/memfd:moonquake").size(), 4);
  for (const std::string& line : shared)
    EXPECT_EQ(line.find("/dev/shm"), std::string::npos) << line;
}

TEST_F(SharedMemory, AReadOnlyPeersMappingCannotBeMadeWritable) {
  name = there.run(startTenant);
  there.run([](Tenant& t, Text) {
    t.engine->unregisterLocalMemory(t.shared);
    std::memcpy(t.shared, "old", 4);
    return t.engine->registerLocalMemory(t.shared, kShared, kGlobalReadOnly).ToString();
  });
  here.start();
  ASSERT_OK(here.open(name));
  Request read = here.write("...", here.far_shared);
  read.opcode = Request::READ;
  ASSERT_EQ(here.outcome(here.submit(read)), "shm");
  EXPECT_EQ(here.heap.substr(0, 3), "old");

  int refused = 0;
  for (const std::string& line : mappingsWith("/memfd:moonquake")) {
    if (line.find("r--s") == std::string::npos) continue;
    void* start = reinterpret_cast<void*>(std::stoull(line, nullptr, 16));
    refused += mprotect(start, kShmPage, PROT_READ | PROT_WRITE) != 0 ? 1 : 0;
  }
  EXPECT_EQ(refused, 2);  // The buffer and the board.
}

}  // namespace
}  // namespace moonquake::test
