// Shared memory between real processes, which are killed, stopped and started again.
#include <sched.h>
#include <sys/mman.h>

#include <future>
#include <optional>
#include <thread>

#include "engine/testing/child.h"
#include "engine/testing/files.h"
#include "engine/testing/logging_env.h"
#include "engine/testing/peers_fixture.h"

namespace moonquake::test {
namespace {

using namespace std::chrono_literals;
using Text = const std::string&;

constexpr std::size_t kShared = 64 << 10;
constexpr std::size_t kPage = 4096;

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
          static char* page = writer.shared + kPage;
          std::memset(writer.shared, 'w', 2 * kPage);
          mprotect(page, kPage, PROT_NONE);
          std::signal(SIGSEGV, [](int) {
            std::raise(SIGSTOP);
            mprotect(page, kPage, PROT_READ);
          });
          return writer.outcome(writer.submit(
              {Request::WRITE, writer.shared, writer.segment, writer.far_shared, 2 * kPage}));
        },
        here.start(settings));
    there.awaitFrozen();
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

TEST_F(SharedMemory, AFenceDoesNotReturnOkWhileAStoppedCopyCanLand) {
  stopAWriterInMidCopy({{"control_timeout", "1s"}});
  EXPECT_TRUE(failsWith(here.engine->fencePeer(name), "in the middle of a copy"));
  there.thaw();
  EXPECT_EQ(there.answer(), "fenced");
  EXPECT_OK(here.engine->fencePeer(name));
}

TEST_F(SharedMemory, AFenceWaitsForACopyUntilItsProcessDies) {
  stopAWriterInMidCopy({});
  auto fenced = std::async(std::launch::async, [this] { return here.engine->fencePeer(name); });
  EXPECT_EQ(fenced.wait_for(30ms), std::future_status::timeout);
  there.kill();
  EXPECT_OK(fenced.get());
}

TEST_F(SharedMemory, AStoppedCopyCannotReachMemoryThatWasUnregistered) {
  stopAWriterInMidCopy({});
  ASSERT_OK(here.engine->unregisterLocalMemory(here.shared));
  std::memset(here.shared, 'p', kShared);
  there.thaw();
  EXPECT_EQ(there.answer(), "stale");
  EXPECT_TRUE(std::string(here.shared, kShared) == std::string(kShared, 'p'));
}

TEST_F(SharedMemory, AStoppedCopyCannotReachAnEngineThatHasShutDown) {
  stopAWriterInMidCopy({});
  ASSERT_OK(here.engine->shutdown());
  std::memset(here.shared, 'p', kShared);
  there.thaw();
  EXPECT_EQ(there.answer(), "peer_down");
  EXPECT_TRUE(std::string(here.shared, kShared) == std::string(kShared, 'p'));
}

TEST_F(SharedMemory, UnregisteringASourceWaitsForTheCopyThatUsesIt) {
  there.run(startTenant);
  here.start();
  const auto order = [](Tenant& writer, Text target) {
    if (!writer.open(target).ok() || writer.send("one") != "shm") return std::string("no path");
    static std::atomic<bool> copying = false;
    static std::atomic<bool> may_go_on = false;
    static char* source = writer.shared;
    mprotect(source, kPage, PROT_NONE);
    std::signal(SIGSEGV, [](int) {
      for (copying = true; !may_go_on;) continue;
      mprotect(source, kPage, PROT_READ);
    });
    const std::jthread copier([&writer] {
      writer.submit({Request::WRITE, source, writer.segment, writer.far_shared, kPage});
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
  const auto become_nobody = [](Tenant&, Text) {
    const bool done = setuid(65534) == 0;
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // A change of user clears it.
    return std::string(done ? "" : "only root can start a process of another user");
  };
  if (const std::string why = there.run(become_nobody); !why.empty()) GTEST_SKIP() << why;
  connect();
  EXPECT_EQ(there.run(firstBytes), "one");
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
    t.engine->allocateLocalMemory(&memory, kParts * kPage);
    t.shared = static_cast<char*>(memory);
    for (std::size_t i = 0; i < kParts; ++i)
      t.engine->registerLocalMemory(t.shared + i * kPage, kPage);
    return std::to_string(addressOf(memory));
  }));
  here.start({{"transports/tcp/enable", "false"}});
  ASSERT_OK(here.open(name));
  std::vector<Request> requests(kParts);
  for (std::size_t i = 0; i < kParts; ++i) requests[i] = here.write("x", pool + i * kPage + i);
  ASSERT_OK(here.engine->transferSync(requests));
  const auto count_marks = [](Tenant& t, Text) {
    std::size_t marks = 0;
    for (std::size_t i = 0; i < kParts; ++i) marks += t.shared[i * kPage + i] == 'x' ? 1 : 0;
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
    refused += mprotect(start, kPage, PROT_READ | PROT_WRITE) != 0 ? 1 : 0;
  }
  EXPECT_EQ(refused, 2);  // The buffer and the board.
}

}  // namespace
}  // namespace moonquake::test
