// The fixture for the tests of `moonquake metrics`: a scratch folder, a history, and servers on
// loopback.
#pragma once

#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <map>
#include <sstream>

#include "engine/testing/expect.h"
#include "engine/util/child_process.h"
#include "harness/campaign/replay_command.h"
#include "reports/history/history.h"
#include "reports/text/formatting.h"

namespace moonquake::cli {

class MetricsFixture : public testing::Test {
 protected:
  static constexpr std::time_t kDay = 24 * 3600;

  MetricsFixture() { EXPECT_NE(mkdtemp(folder_.data()), nullptr); }
  ~MetricsFixture() override {
    servers_.clear();
    EXPECT_EQ(std::system(("rm -r " + reports::shellQuote(folder_)).c_str()), 0);
  }

  /// Runs the script and returns its exit status. What it printed is left in `output`.
  int shell(const std::string& script) {
    const int status = exitStatus(spawn(script, "screen"));
    output = read("screen");
    return status;
  }

  int metrics(const std::string& arguments) { return shell(command + " " + arguments); }

  testing::AssertionResult printed(std::string_view text) const {
    if (output.find(text) != std::string::npos) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "no \"" << text << "\" in:\n" << output;
  }

  bool hasPrometheus() { return shell("hash prometheus promtool prometheus-pushgateway jq") == 0; }

  /// Starts a server that picks its own port, and returns the address that it prints after
  /// `marker`.
  std::string startServer(const std::string& name, const std::string& command_line,
                          const std::string& marker) {
    servers_[name] = spawn("exec " + command_line, name + ".log");
    std::string address;
    EXPECT_TRUE(test::eventually([&] {
      const std::string log = read(name + ".log");
      const std::size_t from = log.find("127.0.0.1:", log.find(marker));
      const std::size_t to = log.find_first_not_of("0123456789.:", from);
      if (to != std::string::npos) address = log.substr(from, to - from);
      return !address.empty();
    })) << read(name + ".log");
    return address;
  }

  std::string startExporter(const std::string& address = "0") {
    return startServer("exporter", command + " --history h.db --listen " + address, "serving");
  }

  std::string startGateway() {
    return startServer(
        "gateway", "prometheus-pushgateway --web.listen-address=127.0.0.1:0 --persistence.file=",
        "Listening on");
  }

  int stopServer(const std::string& name, int signal = SIGTERM) {
    ChildProcess server = std::move(servers_.extract(name).mapped());
    server.signal(signal);
    return exitStatus(std::move(server));
  }

  /// Records one nightly run of one leg in h.db, with ten runs of `scenario`. One of them fails if
  /// `signature` is given.
  void record(int days_ago, const std::string& leg, const std::string& signature = "",
              double ratio = 0.5) {
    reports::TriageFindings findings{.inputs = {"log"}, .tests_run = {scenario}, .campaigns = {{}}};
    std::vector<reports::RunResult>& runs = findings.campaigns[0].runs;
    for (std::uint64_t seed = 0; seed < 10; ++seed) {
      runs.push_back({.scenario = scenario, .seed = seed, .mode = "sim", .faults = {{"kill", 2}}});
    }
    if (!signature.empty()) {
      // Each signature fails on its own seed, since a failure is fixed only when its seed passes.
      runs[signature.size() % runs.size()].verdict = reports::Verdict::kFail;
      findings.failures = {{.signature = signature, .kind = "leak", .tests = {scenario}}};
    }
    const std::vector<reports::BenchmarkRatio> ratios = {
        {.name = "tcp", .baseline = "socket", .ratio = ratio, .target = 0.6}};
    reports::History(path("h.db"), reports::History::OpenMode::kWrite)
        .record({std::to_string(days_ago), "", leg, now - days_ago * kDay}, findings, ratios);
  }

  std::string path(const std::string& name) const { return folder_ + "/" + name; }

  std::string read(const std::string& name) const {
    std::ostringstream text;
    text << std::ifstream(path(name)).rdbuf();
    return text.str();
  }

  const std::string command = reports::shellQuote(MOONQUAKE_COMMAND) + " metrics";
  const std::time_t now = std::time(nullptr);
  std::string scenario = "flap";
  std::string output;

 private:
  /// The child's PATH includes what ci/prometheus has downloaded, and it
  /// uses no proxy.
  ChildProcess spawn(const std::string& script, const std::string& log) const {
    const std::string full_script = fmt::format(
        "cd {} && exec >{} 2>&1 </dev/null; set -o pipefail; export no_proxy='*'\n"
        "PATH=$PATH:${{XDG_CACHE_HOME:-$HOME/.cache}}/moonquake/prometheus\n{}",
        reports::shellQuote(folder_), log, script);
    unlink(path(log).c_str());
    return ChildProcess::exec("/bin/bash", {"bash", "-c", full_script});
  }

  static int exitStatus(ChildProcess child) {
    const int status = child.wait();
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

  std::string folder_ = testing::TempDir() + "moonquake-XXXXXX";
  std::map<std::string, ChildProcess> servers_;
};

}  // namespace moonquake::cli

#define SKIP_WITHOUT_PROMETHEUS() \
  if (!hasPrometheus()) GTEST_SKIP() << output << "Run ci/prometheus."
