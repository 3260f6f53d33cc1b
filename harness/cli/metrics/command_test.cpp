// Tests `moonquake metrics` as a user runs it.
#include <arpa/inet.h>
#include <sys/socket.h>

#include "harness/cli/metrics/metrics_fixture.h"
#include "harness/process/file_io.h"
#include "reports/metrics/pushgateway.h"

namespace moonquake::cli {
namespace {

using MetricsCommand = MetricsFixture;

TEST_F(MetricsCommand, PrintsWhatTheHistorySays) {
  record(4, "asan");
  record(3, "asan", "v1-fixed");
  record(2, "asan", "v1-open");
  record(1, "asan", "v1-open", 0.75);
  record(1, "tsan", "v1-open", 0.75);
  record(0, "release", "", 0.75);
  ASSERT_EQ(metrics("--history h.db"), 0) << output;

  EXPECT_TRUE(printed("# TYPE moonquake_runs_total counter\n"));
  EXPECT_TRUE(printed(R"(moonquake_runs_total{scenario="flap",leg="asan",verdict="pass"} 37)"));
  EXPECT_TRUE(printed(R"(moonquake_runs_total{scenario="flap",leg="asan",verdict="fail"} 3)"));
  EXPECT_TRUE(printed(R"(moonquake_runs_total{scenario="flap",leg="release",verdict="fail"} 0)"));
  EXPECT_TRUE(printed(R"(moonquake_faults_fired_total{action="kill"} 120)"));
  EXPECT_TRUE(printed(R"(moonquake_failures_open{class="deterministic",kind="leak"} 1)"));
  EXPECT_TRUE(printed(R"(moonquake_benchmark_ratio{case="tcp",baseline="socket"} 0.75)"));
  EXPECT_TRUE(
      printed(R"(moonquake_benchmark_target_met{case="tcp",baseline="socket",leg="asan"} 1)"));
  EXPECT_TRUE(printed(R"(moonquake_leg_last_success_timestamp_seconds{leg="tsan"} 0)"));
  EXPECT_TRUE(printed(fmt::format(R"(_timestamp_seconds{{leg="asan"}} {})", now - 4 * kDay)));
  EXPECT_FALSE(printed("v1-fixed"));
  const std::string age = R"(moonquake_failure_age_seconds{signature="v1-open"} )";
  ASSERT_TRUE(printed(age));
  EXPECT_NEAR(std::stod(output.substr(output.find(age) + age.size())), 2 * kDay + 150, 150);
}

TEST_F(MetricsCommand, NamesStayText) {
  scenario = "a\"} 1\nforged{b=\"\\\x1b[0m é";
  record(0, "\xff");
  record(0, "\xfe");
  ASSERT_EQ(metrics("--history h.db"), 0) << output;
  EXPECT_TRUE(printed(R"({scenario="a\"} 1\nforged{b=\"\\␛[0m é",leg="�",verdict="pass"} 20)"));

  SKIP_WITHOUT_PROMETHEUS();
  EXPECT_EQ(metrics("--history h.db | promtool check metrics"), 0) << output;
  EXPECT_EQ(metrics("--history h.db --push " + startGateway()), 0) << output;
}

TEST_F(MetricsCommand, SaysWhatIsWrongWithItsArguments) {
  record(0, "asan");
  ASSERT_EQ(shell("echo 'not a database' >notes.txt"), 0);
  const std::map<std::string, std::string> cases = {
      {"", "needs --history"},
      {"--history missing.db", "missing.db"},
      {"--history notes.txt --listen 0", "notes.txt"},
      {"--history h.db --listen 0 --push 127.0.0.1", "not both"},
      {"--history h.db --listen 127.0.0.1", "not an address"},
      {"--history h.db --listen ''", "not an address"},
      {"--history h.db --listen 65536", "not an address"},
      {"--history h.db --listen 127.0.0.1:0,127.0.0.1:0", "not an address"},
      {"--history h.db --listen " + startExporter(), "the port is taken"},
      {"--history h.db --push ''", "URL is empty"},
      {"--history h.db --push file://$PWD/out", "\"file\" not supported"},
      {"--history h.db >/dev/full", "cannot write the metrics"},
  };
  for (const auto& [arguments, cause] : cases) {
    EXPECT_EQ(shell(fmt::format("timeout 60 {} {}", command, arguments)), 2) << arguments;
    EXPECT_TRUE(printed(cause));
  }
  EXPECT_EQ(shell("test -e missing.db"), 1);
}

TEST_F(MetricsCommand, ServesOnLoopbackTheFileAsItIsAtEachScrape) {
  if (shell("hash curl") != 0) GTEST_SKIP() << output << "Run ci/prometheus.";
  record(1, "asan");
  const std::string address = startExporter();
  // This checks the kernel's socket table, in which state 0A is LISTEN.
  const int port = std::stoi(address.substr(address.find(':') + 1));
  EXPECT_EQ(shell(fmt::format("grep ' 0100007F:{:04X} 00000000:0000 0A' /proc/net/tcp", port)), 0);

  const std::string scrape = fmt::format("curl -sSf {}/metrics", address);
  record(0, "asan");
  ASSERT_EQ(shell(scrape), 0) << output;
  EXPECT_TRUE(printed("verdict=\"pass\"} 20\n"));
  EXPECT_EQ(shell(fmt::format("curl -sSf {}/h.db", address)), 22);

  ASSERT_EQ(shell("mv h.db kept.db && echo 'not a database' >h.db && " + scrape), 0) << output;
  EXPECT_TRUE(printed("\nmoonquake_history_readable 0\n"));
  EXPECT_FALSE(printed("moonquake_runs_total"));
  EXPECT_NE(read("exporter.log").find("h.db"), std::string::npos);
  ASSERT_EQ(shell("mv kept.db h.db && " + scrape), 0) << output;
  EXPECT_TRUE(printed("\nmoonquake_history_readable 1\n"));
  EXPECT_EQ(stopServer("exporter"), 0) << read("exporter.log");
}

TEST_F(MetricsCommand, APushReplacesTheLastOne) {
  SKIP_WITHOUT_PROMETHEUS();
  const std::string gateway = "http://" + startGateway();
  const auto push_to = [&](const std::string& path) {
    EXPECT_EQ(metrics("--history h.db --push " + gateway + path), 0) << output;
    EXPECT_EQ(output, "");
    EXPECT_EQ(shell("curl -sSf " + gateway + "/metrics | grep ^moonquake"), 0) << output;
  };
  record(3, "asan", "v1-leak");
  record(2, "asan", "v1-leak");
  push_to("/");
  EXPECT_TRUE(printed(R"(job="moonquake",signature="v1-leak")"));
  record(1, "asan");
  push_to("/metrics");
  EXPECT_FALSE(printed("v1-leak"));
  push_to("/metrics/job/other/branch/main");
  EXPECT_TRUE(printed(R"(moonquake_history_readable{branch="main",instance="",job="other"} 1)"));
}

TEST_F(MetricsCommand, AGroupThatMergesTwoSeriesIsRefusedWithTheGatewaysReason) {
  SKIP_WITHOUT_PROMETHEUS();
  record(0, "asan");
  record(0, "tsan");
  EXPECT_EQ(metrics("--history h.db --push http://" + startGateway() + "/metrics/job/a/leg/x"), 2);
  EXPECT_TRUE(printed("collected metric"));
}

TEST_F(MetricsCommand, APushThatIsRefusedSaysSoWithoutThePassword) {
  record(0, "asan");
  EXPECT_EQ(metrics("--history h.db --push http://me:secret@" + startExporter()), 2);
  EXPECT_TRUE(printed("cannot push to the Pushgateway: it answered HTTP 4"));
  EXPECT_FALSE(printed("secret"));
}

TEST(Push, GivesUpOnAServerThatNeverAnswers) {
  const FileDescriptor server = harness::checkFd(socket(AF_INET, SOCK_STREAM, 0), "socket");
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  ASSERT_EQ(bind(server.fd(), generic, size), 0);
  ASSERT_EQ(listen(server.fd(), 1), 0);
  ASSERT_EQ(getsockname(server.fd(), generic, &size), 0);
  setenv("no_proxy", "*", 1);
  try {
    reports::pushToGateway(fmt::format("127.0.0.1:{}", ntohs(address.sin_port)), "up 1\n",
                           std::chrono::milliseconds(100));
    ADD_FAILURE() << "it succeeded";
  } catch (const std::runtime_error& error) {
    EXPECT_NE(std::string(error.what()).find("time"), std::string::npos) << error.what();
  }
}

}  // namespace
}  // namespace moonquake::cli
