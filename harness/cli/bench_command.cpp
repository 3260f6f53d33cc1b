#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "engine/util/text/quantity.h"
#include "engine/util/text/suggest.h"
#include "harness/bench/bench_case.h"
#include "harness/bench/run_cases.h"
#include "harness/bench/target_server.h"
#include "harness/campaign/console.h"
#include "harness/cli/build_info.h"
#include "harness/cli/run_options.h"
#include "harness/cli/subcommand.h"
#include "harness/process/posix_util.h"
#include "reports/results/file.h"

namespace moonquake::cli {
namespace {

template <typename Enum>
std::optional<Enum> readBenchEnum(const CommandArguments& arguments, const std::string& option,
                                  std::span<const std::string_view> words) {
  const std::optional<std::string> word = arguments.get(option);
  if (!word) return std::nullopt;
  const auto found = std::ranges::find(words, *word);
  if (found == words.end()) throw UsageError(text::unknownWord(option.substr(2), *word, words));
  return static_cast<Enum>(found - words.begin());
}

/// Returns one case if a transport is named. Otherwise it returns the suite, with each given option
/// overriding that value in every case.
std::vector<bench::BenchCase> readBenchCases(const CommandArguments& arguments) {
  const auto transport =
      readBenchEnum<bench::TransportChoice>(arguments, "--transport", bench::kTransportChoiceNames);
  const auto op = readBenchEnum<Request::OpCode>(arguments, "--op", bench::kOpNames);
  std::vector<bench::BenchCase> cases;
  for (bench::BenchCase bench_case :
       transport ? std::vector<bench::BenchCase>{{*transport}} : bench::defaultSuite()) {
    bench_case.op = op.value_or(bench_case.op);
    if (const auto size = arguments.get("--size")) {
      bench::throwIfError<UsageError>(text::parseSize(*size, bench_case.size), "--size");
    }
    bench_case.batch = readCount(arguments, "--batch").value_or(bench_case.batch);
    bench_case.buffers = readCount(arguments, "--buffers").value_or(bench_case.buffers);
    bench_case.validate();
    if (std::ranges::find(cases, bench_case) == cases.end()) cases.push_back(bench_case);
  }
  return cases;
}

Config readBenchConfig(const CommandArguments& arguments) {
  Config config;
  bench::throwIfError<UsageError>(config.loadEnvironment(), "the environment");
  for (const std::string& setting : arguments.all("--set")) {
    const std::size_t equals = setting.find('=');
    if (equals == std::string::npos) throw UsageError("--set takes KEY=VALUE");
    const std::string key = setting.substr(0, equals);
    const std::string value = setting.substr(equals + 1);
    bench::throwIfError<UsageError>(Config::check(key, value), "--set");
    if (key == "merge_requests") throw UsageError("--set: a benchmark never merges requests");
    config.set(key, value);
  }
  return config;
}

int serveBenchmarks(const CommandArguments& arguments) {
  for (const auto& [name, values] : arguments.options) {
    if (!values.empty() && name != "--serve" && name != "--set") {
      throw UsageError(name + " does not go with --serve: the end with --peer chooses the cases");
    }
  }
  const sigset_t stop = harness::blockStopSignals();
  bench::BenchNode node({readBenchConfig(arguments)});
  campaign::print(stdout, fmt::format("serving {}\n", node.engine().getSegmentName()));
  bench::runTargetServer(node, [&stop](Duration time) {
    const timespec wait{0, time.count()};
    return sigtimedwait(&stop, nullptr, &wait) < 0;
  });
  return kExitPassed;
}

int benchmark(const CommandArguments& arguments) {
  if (arguments.has("--serve")) return serveBenchmarks(arguments);
  const std::vector<bench::BenchCase> cases = readBenchCases(arguments);
  const bool single = arguments.has("--transport");
  const bool json = arguments.has("--json");
  bench::BenchOptions options{.config = readBenchConfig(arguments),
                              .peer = arguments.get("--peer").value_or(""),
                              .soft_device = single};
  if (arguments.get("--peer") == "") throw UsageError("--peer is empty");
  options.time = readTime(arguments, "--time").value_or(options.time);
  if (options.time <= Duration::zero()) throw UsageError("--time must be more than 0");
  // A baseline over this machine's loopback says nothing about the path to a remote peer.
  options.baselines = arguments.has("--out") && options.peer.empty();
  std::string file;
  if (const auto out = arguments.get("--out")) file = reports::ResultsWriter(*out).path();

  std::vector<bench::CaseResult> outcomes;
  bench::runCases(cases, options, [&](const bench::CaseResult& outcome) {
    if (!json)
      campaign::print(stdout, (outcomes.empty() ? bench::tableHeader() : "") + tableRow(outcome));
    if (json && !outcome.measurement) campaign::print(stderr, tableRow(outcome));
    outcomes.push_back(outcome);
  });
  if (outcomes[0].soft_device) {
    campaign::print(stderr,
                    "moonquake: that was the software RDMA device, whose speed is not a NIC's\n");
  }
  const std::string results = toJson(outcomes, {kBuildInfo.commit, kBuildInfo.sanitizer});
  if (json) campaign::print(stdout, single ? toJson(outcomes[0]) : results);
  if (!file.empty()) reports::replaceFile(file, results);

  if (std::ranges::any_of(outcomes,
                          [](const auto& each) { return !each.failure_reason.empty(); })) {
    return kExitFailed;
  }
  const bool measured =
      std::ranges::any_of(outcomes, [](const auto& each) { return each.measurement.has_value(); });
  return measured ? kExitPassed : kExitInconclusive;
}

}  // namespace

Subcommand benchCommand() {
  return {
      .name = "bench",
      .help = "Measure the engine's throughput, latency and CPU time per byte.",
      .options = {{"--transport", "NAME",
                   "tcp, shm, rdma, file or cuda. Default: the whole suite."},
                  {"--op", "read|write", "Default: write."},
                  {"--size", "SIZE", "The size of each request. Default: 1MiB."},
                  {"--batch", "N", "The number of requests per batch. Default: 64."},
                  {"--buffers", "N",
                   "The number of buffers at each end, used round-robin. Default: 1."},
                  {"--time", "TIME", "How long to measure each case. Default: 2s."},
                  {"--json", "", "Print JSON instead of a table."},
                  {"--out", "DIR", "Also measure a baseline, and write DIR/results.json."},
                  {"--serve", "", "Act as the target for another process's --peer, until stopped."},
                  {"--peer", "NAME",
                   "Use the target whose name --serve printed, instead of starting one."},
                  {"--set", "KEY=VALUE", "Set an engine setting. Repeatable.", true}},
      .run = benchmark};
}

}  // namespace moonquake::cli
