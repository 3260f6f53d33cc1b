// Where an engine agrees to listen, and what is left of its sockets when its process has died.
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <fstream>
#include <set>
#include <sstream>
#include <string>

#include "engine/testing/engine_fixture.h"
#include "engine/testing/forked_process.h"
#include "engine/testing/sockets.h"
#include "faultproxy/decorators/env/forwarding_env.h"

namespace moonquake::test {
namespace {

/// Stands for a resolver with surprising answers.
class RenamingEnv : public ForwardingEnv {
 public:
  RenamingEnv() : ForwardingEnv(Env::system()) {}
  std::unique_ptr<Executor> makeExecutor(std::string_view name) override {
    return std::make_unique<Renamer>(inner_, name);
  }

 private:
  struct Renamer : ForwardingExecutor {
    using ForwardingExecutor::ForwardingExecutor;
    Status listen(const Address& address, Purpose purpose, AcceptHandler on_accept,
                  std::unique_ptr<Listener>& listener) override {
      Address resolved = address;
      if (address.host == "localhost") resolved.host = "192.0.2.1";
      if (address.host == "node7") resolved.host = "127.0.0.1";
      if (address.host == "wildcard") resolved.host = "0.0.0.0";
      return inner_->listen(resolved, purpose, std::move(on_accept), listener);
    }
    std::unique_ptr<Stream> connect(const Address& address, Purpose purpose) override {
      return inner_->connect(address, purpose);
    }
  };
};

/// In a network namespace with no link, where any address can be bound and none can be reached.
class OffLoopback : public testing::Test {
 protected:
  void SetUp() override {
    const std::string obstacle = child_.run([](int&, const std::string&) -> std::string {
      if (unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0) return "namespaces are not allowed here";
      std::ofstream any_address("/proc/sys/net/ipv4/ip_nonlocal_bind");
      return any_address << "1" << std::flush ? "" : "/proc/sys is read-only here";
    });
    if (!obstacle.empty()) GTEST_SKIP() << obstacle;
  }

  /// Takes a host, and perhaps a key and a value. Gives why the engine did not start, or "".
  std::string start(const std::string& words) {
    return child_.run(
        [](int&, const std::string& given) {
          std::istringstream in(given);
          Settings settings;
          in >> settings["rpc_server_hostname"];
          if (std::string key; in >> key) in >> settings[key];
          const TransferEngine engine(makeConfig(settings, {{"log_level", "off"}}),
                                      {.env = std::make_shared<RenamingEnv>()});
          return std::string(engine.startStatus().message());
        },
        words);
  }

 private:
  Child<int> child_;
};

TEST_F(OffLoopback, AnEngineWithNoTokenRefusesToStartAndNamesBothCures) {
  const std::string refusal = start("192.0.2.1");
  EXPECT_NE(refusal.find("auth_token"), std::string::npos) << refusal;
  EXPECT_NE(refusal.find("allow_unauthenticated: true"), std::string::npos) << refusal;
  EXPECT_EQ(start("192.0.2.1 allow_unauthenticated false"), refusal);
  EXPECT_EQ(start("192.0.2.1 allow_unauthenticated true"), "");
  EXPECT_EQ(start("192.0.2.1 auth_token long-enough-to-be-a-token"), "");
}

TEST_F(OffLoopback, TheAddressThatIsBoundCountsAndNotItsName) {
  EXPECT_TRUE(start("localhost").starts_with("localhost (192.0.2.1) is not a loopback address"));
  EXPECT_TRUE(start("wildcard").starts_with("wildcard (0.0.0.0) is not a loopback address"));
  EXPECT_EQ(start("node7"), "");
}

/// A process with an engine, whose forked child outlives it.
class ForkedChild : public testing::Test {
 protected:
  struct Parent {
    std::unique_ptr<TransferEngine> engine;
    std::string memory = "....";
  };

  static std::unique_ptr<TransferEngine> startEngine(const Settings& settings = {}) {
    return std::make_unique<TransferEngine>(makeConfig(
        settings, {{"transfer_timeout", "60s"}, {"control_timeout", "60s"}, {"log_level", "off"}}));
  }

  void SetUp() override {
    // So that the orphan becomes this process's to reap.
    ASSERT_EQ(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
    parent.run([](Parent&, const std::string&) { return std::string(); });
    sockets_of_the_test = socketsOf(parent.pid());
    name = parent.run([](Parent& state, const std::string&) {
      state.engine = startEngine({{"transports/rdma/enable", "false"}});
      state.engine->registerLocalMemory(state.memory.data(), state.memory.size());
      return state.engine->getSegmentName();
    });
  }

  void TearDown() override {
    if (orphan > 0) kill(orphan, SIGKILL);
    parent.kill();
    if (orphan > 0) waitpid(orphan, nullptr, 0);
    prctl(PR_SET_CHILD_SUBREAPER, 0);
  }

  void forkAndDie() {
    orphan = std::stoi(parent.run([](Parent&, const std::string&) {
      std::array<int, 2> ready{};
      if (pipe(ready.data()) != 0) return std::string("0");
      const pid_t child = fork();
      if (child == 0) {
        // Its end of the pipe closes after the fork handlers have run.
        close(ready[1]);
        _exit(static_cast<int>(sleep(120)));
      }
      close(ready[1]);
      char nothing = 0;
      if (read(ready[0], &nothing, 1) != 0) return std::string("0");
      return std::to_string(child);
    }));
    parent.kill();
  }

  Child<Parent> parent;
  std::set<std::string> sockets_of_the_test;
  std::string name;
  pid_t orphan = 0;
};

TEST_F(ForkedChild, KeepsNoPortOfItsDeadParentBusy) {
  forkAndDie();
  EXPECT_OK(startEngine({{"rpc_server_port", name.substr(name.find(':') + 1)}})->startStatus());
  // That also covers the data port and the Unix socket, whose addresses this test does not know.
  EXPECT_EQ(socketsOf(orphan), sockets_of_the_test);
}

TEST_F(ForkedChild, DoesNotHideItsParentsDeathFromPeers) {
  std::string bytes = "abcd";
  const auto peer = startEngine();
  SegmentID segment = 0;
  SegmentInfo info;
  ASSERT_OK(peer->registerLocalMemory(bytes.data(), bytes.size()));
  ASSERT_OK(peer->openSegment(segment, name));
  ASSERT_OK(peer->getSegmentInfo(segment, info));
  const Request write{Request::WRITE, bytes.data(), segment, info.buffers.at(0).base, bytes.size()};
  ASSERT_OK(peer->transferSync({write}));
  forkAndDie();
  EXPECT_EQ(socketsOf(orphan), sockets_of_the_test);
  EXPECT_TRUE(failsWith(peer->transferSync({write}), "peer_down"));
}

}  // namespace
}  // namespace moonquake::test
