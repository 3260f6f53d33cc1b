// One measurement for ci/bench, printed as JSON. It is not installed, and its arguments may change.
//
//   bench_probe PROBE TRANSPORT OP SIZE BATCH BUFFERS TIME COUNT
#include <fmt/core.h>

#include <algorithm>

#include "engine/util/text/quantity.h"
#include "engine/util/text/suggest.h"
#include "harness/bench/baseline.h"
#include "harness/bench/case_errors.h"
#include "harness/bench/probe/probes.h"
#include "harness/process/posix_util.h"

namespace moonquake::bench {
namespace {

Readings probeBaseline(const Probe& probe) {
  const Figures figures = measureBaseline(probe.what, probe.time);
  return {{"bytes_per_second", figures.bytes_per_second}, {"p50_us", figures.p50_us}};
}

constexpr auto kProbes = std::to_array<std::pair<std::string_view, Readings (*)(const Probe&)>>({
    {"baseline", probeBaseline},
    {"proxy", probeProxy},
    {"fault-env", probeFaultEnv},
    {"registrations", probeRegistrations},
    {"peers", probePeers},
    {"peers-in-turn", probePeersInTurn},
    {"idle", probeIdle},
    {"null-rdma", probeNullRdma},
});

std::size_t placeOf(std::string_view kind, std::string_view word,
                    std::span<const std::string_view> words) {
  const auto found = std::ranges::find(words, word);
  if (found == words.end()) throw std::runtime_error(text::unknownWord(kind, word, words));
  return found - words.begin();
}

Readings runProbe(const std::vector<std::string_view>& words) {
  if (words.size() != 8) {
    throw std::runtime_error("usage: bench_probe PROBE TRANSPORT OP SIZE BATCH BUFFERS TIME COUNT");
  }
  std::array<std::string_view, kProbes.size()> names;
  std::ranges::transform(kProbes, names.begin(), [](const auto& row) { return row.first; });
  Probe probe{{static_cast<Path>(placeOf("transport", words[1], kPathNames)),
               static_cast<Request::OpCode>(placeOf("op", words[2], kOpNames))}};
  for (const Status& status :
       {text::parseSize(words[3], probe.what.size), text::parseCount(words[4], probe.what.batch),
        text::parseCount(words[5], probe.what.buffers), text::parseDuration(words[6], probe.time),
        text::parseCount(words[7], probe.count), probe.recipe.config.loadEnvironment()}) {
    insist<std::runtime_error>(status, "bad input");
  }
  probe.what.check();
  if (probe.count == 0 || probe.count > 10'000'000)
    throw std::runtime_error("COUNT is out of range");

  // Each peer takes several.
  const std::size_t descriptors = harness::allowManyDescriptors();
  if (words[0].starts_with("peers") && descriptors < 5 * probe.count) {
    throw Skip(fmt::format("it needs `ulimit -Hn` of {}", 5 * probe.count));
  }
  return kProbes[placeOf("probe", words[0], names)].second(probe);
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
  } catch (const moonquake::bench::Skip& skip) {
    fmt::print(stderr, "SKIPPED: {}\n", skip.what());
    return 3;
  } catch (const std::runtime_error& error) {
    fmt::print(stderr, "bench_probe: {}\n", error.what());
    return 1;
  }
}
