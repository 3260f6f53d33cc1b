// Takes one measurement for ci/bench, and prints it as JSON. This program is not installed, and its
// arguments may change.
//
// Usage: bench_probe PROBE TRANSPORT OP SIZE BATCH BUFFERS TIME COUNT [INTERFACE [INTERFACE]]
#include <fmt/core.h>

#include <algorithm>

#include "engine/util/text/quantity.h"
#include "engine/util/text/suggest.h"
#include "harness/bench/baseline.h"
#include "harness/bench/bench_case.h"
#include "harness/bench/probe/probes.h"
#include "harness/process/posix_util.h"

namespace moonquake::bench {
namespace {

NamedResults probeBaseline(const BenchProbeOptions& options) {
  const PerfStats stats = measureBaseline(options.bench_case, options.time);
  return {{"bytes_per_second", stats.bytes_per_second}, {"p50_us", stats.p50_us}};
}

constexpr auto kProbes =
    std::to_array<std::pair<std::string_view, NamedResults (*)(const BenchProbeOptions&)>>({
        {"baseline", probeBaseline},
        {"proxy", probeProxy},
        {"fault-env", probeFaultEnv},
        {"registrations", probeRegistrations},
        {"peers", probePeers},
        {"peers-in-turn", probePeersInTurn},
        {"idle", probeIdle},
        {"null-rdma", probeNullRdma},
        {"transfers", probeTransfers},
        {"notifications", probeNotifications},
        {"first-transfer", probeFirstTransfer},
        {"registration", probeRegistration},
    });

std::size_t indexOf(std::string_view kind, std::string_view word,
                    std::span<const std::string_view> words) {
  const auto found = std::ranges::find(words, word);
  if (found == words.end()) throw std::runtime_error(text::unknownWord(kind, word, words));
  return found - words.begin();
}

NamedResults runProbe(const std::vector<std::string_view>& words) {
  if (words.size() < 8 || words.size() > 10) {
    throw std::runtime_error(
        "usage: bench_probe PROBE TRANSPORT OP SIZE BATCH BUFFERS TIME COUNT [INTERFACE "
        "[INTERFACE]]");
  }
  std::array<std::string_view, kProbes.size()> names;
  std::ranges::transform(kProbes, names.begin(), [](const auto& row) { return row.first; });
  BenchProbeOptions options{
      {static_cast<TransportChoice>(indexOf("transport", words[1], kTransportChoiceNames)),
       static_cast<Request::OpCode>(indexOf("op", words[2], kOpNames))}};
  for (const Status& status :
       {text::parseSize(words[3], options.bench_case.size),
        text::parseCount(words[4], options.bench_case.batch),
        text::parseCount(words[5], options.bench_case.buffers),
        text::parseDuration(words[6], options.time), text::parseCount(words[7], options.count),
        options.spec.config.loadEnvironment()}) {
    throwIfError<std::runtime_error>(status, "bad input");
  }
  if (words.size() > 8) options.interfaces.assign(words.begin() + 8, words.end());
  options.bench_case.validate();
  // On one host the engine would otherwise choose shared memory, or move to it under load.
  if (options.bench_case.transport == TransportChoice::kTcp)
    options.spec.config.set("transports/shm/enable", false);
  if (options.count == 0 || options.count > 10'000'000)
    throw std::runtime_error("COUNT is out of range");

  // Each peer needs several file descriptors.
  const std::size_t descriptors = harness::raiseFdLimit();
  if (words[0].starts_with("peers") && descriptors < 5 * options.count) {
    throw CaseSkipped(fmt::format("it needs `ulimit -Hn` of {}", 5 * options.count));
  }
  return kProbes[indexOf("probe", words[0], names)].second(options);
}

}  // namespace
}  // namespace moonquake::bench

int main(int argc, char** argv) {
  try {
    std::string fields;
    for (const auto& [name, value] : moonquake::bench::runProbe({argv + 1, argv + argc})) {
      fields += fmt::format("{}\"{}\": {}", fields.empty() ? "" : ", ", name, value);
    }
    fmt::print("{{{}}}\n", fields);
    return 0;
  } catch (const moonquake::bench::CaseSkipped& skip) {
    fmt::print(stderr, "SKIPPED: {}\n", skip.what());
    return 3;
  } catch (const std::runtime_error& error) {
    fmt::print(stderr, "bench_probe: {}\n", error.what());
    return 1;
  }
}
