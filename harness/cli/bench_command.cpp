#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "engine/util/text/quantity.h"
#include "engine/util/text/suggest.h"
#include "harness/bench/case_errors.h"
#include "harness/bench/run_cases.h"
#include "harness/bench/target_server.h"
#include "harness/campaign/console.h"
#include "harness/cli/build_info.h"
#include "harness/cli/run_options.h"
#include "harness/cli/subcommand.h"
#include "harness/process/posix_util.h"
#include "reports/results/file.h"
#include "reports/results/replace.h"

namespace moonquake::cli {
namespace {

template <typename Enum>
std::optional<Enum> readBenchWord(const Arguments& arguments, const std::string& option,
                                  std::span<const std::string_view> words) {
  const std::optional<std::string> word = arguments.get(option);
  if (!word) return std::nullopt;
  const auto found = std::ranges::find(words, *word);
  if (found == words.end()) throw UsageError(text::unknownWord(option.substr(2), *word, words));
  return static_cast<Enum>(found - words.begin());
}

/// One if a transport is named. Otherwise the suite, in which each option replaces that value.
std::vector<bench::Case> readBenchCases(const Arguments& arguments) {
  const auto path = readBenchWord<bench::Path>(arguments, "--transport", bench::kPathNames);
  const auto op = readBenchWord<Request::OpCode>(arguments, "--op", bench::kOpNames);
  std::vector<bench::Case> cases;
  for (bench::Case what : path ? std::vector<bench::Case>{{*path}} : bench::suite()) {
    what.op = op.value_or(what.op);
    if (const auto size = arguments.get("--size")) {
      bench::insist<UsageError>(text::parseSize(*size, what.size), "--size");
    }
    what.batch = readCount(arguments, "--batch").value_or(what.batch);
    what.buffers = readCount(arguments, "--buffers").value_or(what.buffers);
    what.check();
    if (std::ranges::find(cases, what) == cases.end()) cases.push_back(what);
  }
  return cases;
}

Config readBenchConfig(const Arguments& arguments) {
  Config config;
  bench::insist<UsageError>(config.loadEnvironment(), "the environment");
  for (const std::string& setting : arguments.all("--set")) {
    const std::size_t equals = setting.find('=');
    if (equals == std::string::npos) throw UsageError("--set takes KEY=VALUE");
    const std::string key = setting.substr(0, equals);
    const std::string value = setting.substr(equals + 1);
    bench::insist<UsageError>(Config::check(key, value), "--set");
    if (key == "merge_requests") throw UsageError("--set: a benchmark never merges requests");
    config.set(key, value);
  }
  return config;
}

int serveBenchmarks(const Arguments& arguments) {
  for (const auto& [name, values] : arguments.options) {
    if (!values.empty() && name != "--serve" && name != "--set") {
      throw UsageError(name + " does not go with --serve: the end with --peer chooses the cases");
    }
  }
  const sigset_t stop = harness::blockStopSignals();
  bench::Node node({readBenchConfig(arguments)});
  print(stdout, fmt::format("serving {}\n", node.engine().getSegmentName()));
  bench::serve(node, [&stop](Duration time) {
    const timespec wait{0, time.count()};
    return sigtimedwait(&stop, nullptr, &wait) < 0;
  });
  return kExitPassed;
}

int benchmark(const Arguments& arguments) {
  if (arguments.has("--serve")) return serveBenchmarks(arguments);
  const std::vector<bench::Case> cases = readBenchCases(arguments);
  const bool single = arguments.has("--transport");
  const bool json = arguments.has("--json");
  bench::RunPlan plan{.config = readBenchConfig(arguments),
                      .peer = arguments.get("--peer").value_or(""),
                      .soft_device = single};
  if (arguments.get("--peer") == "") throw UsageError("--peer is empty");
  plan.time = readTime(arguments, "--time").value_or(plan.time);
  if (plan.time <= Duration::zero()) throw UsageError("--time must be more than 0");
  // This machine's loopback says nothing of the way to a peer.
  plan.baselines = arguments.has("--out") && plan.peer.empty();
  std::string file;
  if (const auto out = arguments.get("--out")) file = reports::ResultsWriter(*out).path();

  std::vector<bench::Outcome> outcomes;
  bench::runCases(cases, plan, [&](const bench::Outcome& outcome) {
    if (!json) print(stdout, (outcomes.empty() ? bench::tableHead() : "") + tableRow(outcome));
    if (json && !outcome.measured) print(stderr, tableRow(outcome));
    outcomes.push_back(outcome);
  });
  if (outcomes[0].soft_device) {
    print(stderr, "moonquake: that was the software RDMA device, whose speed is not a NIC's\n");
  }
  const std::string results = toJson(outcomes, {kBuildInfo.commit, kBuildInfo.sanitizer});
  if (json) print(stdout, single ? toJson(outcomes[0]) : results);
  if (!file.empty()) reports::replaceFile(file, results);

  if (std::ranges::any_of(outcomes, [](const auto& each) { return !each.failed.empty(); })) {
    return kExitFailed;
  }
  const bool measured =
      std::ranges::any_of(outcomes, [](const auto& each) { return each.measured.has_value(); });
  return measured ? kExitPassed : kExitInconclusive;
}

}  // namespace

Command benchCommand() {
  return {.name = "bench",
          .help = "Measure the engine's throughput, latency and CPU for each byte.",
          .options = {{"--transport", "NAME", "tcp, shm, rdma, file or cuda. Default: the suite."},
                      {"--op", "read|write", "Default: write."},
                      {"--size", "SIZE", "Of each request. Default: 1MiB."},
                      {"--batch", "N", "Requests that are submitted together. Default: 64."},
                      {"--buffers", "N", "Buffers at each end, used in turn. Default: 1."},
                      {"--time", "TIME", "How long to measure each case. Default: 2s."},
                      {"--json", "", "Print JSON, not a table."},
                      {"--out", "DIR", "Also measure a baseline, and write DIR/results.json."},
                      {"--serve", "", "Be the target of --peer, until stopped."},
                      {"--peer", "NAME", "Use the target that --serve named, not one of our own."},
                      {"--set", "KEY=VALUE", "An engine setting.", true}},
          .run = benchmark};
}

}  // namespace moonquake::cli
