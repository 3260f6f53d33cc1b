// What the tests of `moonquake metrics` share: a scratch folder, a history, and servers on
// loopback.
#pragma once

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <map>
#include <sstream>

#include "engine/testing/expect.h"
#include "harness/campaign/replay_command.h"
#include "reports/history/history.h"
#include "reports/text/formatting.h"

namespace moonquake::cli {

class MetricsBench : public testing::Test {
 protected:
  static constexpr std::time_t kDay = 24 * 3600;

  MetricsBench() { EXPECT_NE(mkdtemp(folder_.data()), nullptr); }
  ~MetricsBench() override {
    while (!servers_.empty()) stop(servers_.begin()->first, SIGKILL);
    EXPECT_EQ(std::system(("rm -r " + reports::shellWord(folder_)).c_str()), 0);
  }

  /// Returns the exit status, and keeps what was printed in `screen`.
  int shell(const std::string& script) {
    const int status = wait(spawn(script, "screen"));
    screen = read("screen");
    return status;
  }

  int metrics(const std::string& arguments) { return shell(command + " " + arguments); }

  testing::AssertionResult shows(std::string_view text) const {
    if (screen.find(text) != std::string::npos) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "no \"" << text << "\" in:\n" << screen;
  }

  bool hasPrometheus() { return shell("hash prometheus promtool prometheus-pushgateway jq") == 0; }

  /// Runs a server that picks its own port, and returns the address that it prints after `cue`.
  std::string start(const std::string& name, const std::string& line, const std::string& cue) {
    servers_[name] = spawn("exec " + line, name + ".log");
    std::string address;
    EXPECT_TRUE(test::eventually([&] {
      const std::string log = read(name + ".log");
      const std::size_t from = log.find("127.0.0.1:", log.find(cue));
      const std::size_t to = log.find_first_not_of("0123456789.:", from);
      if (to != std::string::npos) address = log.substr(from, to - from);
      return !address.empty();
    })) << read(name + ".log");
    return address;
  }

  std::string startExporter(const std::string& address = "0") {
    return start("exporter", command + " --history h.db --listen " + address, "serving");
  }

  std::string startGateway() {
    return start("gateway",
                 "prometheus-pushgateway --web.listen-address=127.0.0.1:0 --persistence.file=",
                 "Listening on");
  }

  int stop(const std::string& name, int signal = SIGTERM) {
    const pid_t pid = servers_.extract(name).mapped();
    kill(pid, signal);
    return wait(pid);
  }

  /// One night of one leg in h.db, with ten runs of `scenario`. One fails if `signature` is given.
  void record(int days_ago, const std::string& leg, const std::string& signature = "",
              double ratio = 0.5) {
    reports::Findings findings{.inputs = {"log"}, .tests_run = {scenario}, .campaigns = {{}}};
    std::vector<reports::Run>& runs = findings.campaigns[0].runs;
    for (std::uint64_t seed = 0; seed < 10; ++seed) {
      runs.push_back({.scenario = scenario, .seed = seed, .mode = "sim", .faults = {{"kill", 2}}});
    }
    if (!signature.empty()) {
      // On a seed of its own, since a failure is fixed only when its seed passes.
      runs[signature.size() % runs.size()].verdict = reports::Verdict::kFail;
      findings.failures = {{.signature = signature, .kind = "leak", .tests = {scenario}}};
    }
    const std::vector<reports::BenchmarkRatio> ratios = {
        {.name = "tcp", .baseline = "socket", .ratio = ratio, .target = 0.6}};
    reports::History(path("h.db"), reports::History::Access::kWrite)
        .record({std::to_string(days_ago), "", leg, now - days_ago * kDay}, findings, ratios);
  }

  std::string path(const std::string& name) const { return folder_ + "/" + name; }

  std::string read(const std::string& name) const {
    std::ostringstream text;
    text << std::ifstream(path(name)).rdbuf();
    return text.str();
  }

  const std::string command = reports::shellWord(MOONQUAKE_COMMAND) + " metrics";
  const std::time_t now = std::time(nullptr);
  std::string scenario = "flap";
  std::string screen;

 private:
  /// The process dies with this one. It finds what ci/prometheus has fetched, and uses no proxy.
  pid_t spawn(const std::string& script, const std::string& log) const {
    const std::string whole = fmt::format(
        "cd {} && exec >{} 2>&1 </dev/null; set -o pipefail; export no_proxy='*'\n"
        "PATH=$PATH:${{XDG_CACHE_HOME:-$HOME/.cache}}/moonquake/prometheus\n{}",
        reports::shellWord(folder_), log, script);
    unlink(path(log).c_str());
    const pid_t pid = fork();
    if (pid < 0) std::abort();  // To signal -1 would be to signal everything.
    if (pid > 0) return pid;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execl("/bin/bash", "bash", "-c", whole.c_str(), nullptr);
    _exit(127);
  }

  static int wait(pid_t pid) {
    int status = 0;
    waitpid(pid, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

  std::string folder_ = testing::TempDir() + "moonquake-XXXXXX";
  std::map<std::string, pid_t> servers_;
};

}  // namespace moonquake::cli

#define SKIP_WITHOUT_PROMETHEUS() \
  if (!hasPrometheus()) GTEST_SKIP() << screen << "Run ci/prometheus."
