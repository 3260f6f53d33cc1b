// Fuzzes the parsers of what users write: a scenario, a quantity in one, and a request trace.
#include "engine/util/text/quantity.h"
#include "harness/fuzz/targets.h"
#include "harness/scenario/load.h"
#include "harness/scenario/request_trace.h"

namespace moonquake::fuzz {
namespace {

template <typename Value, typename Parse, typename Format>
void checkRoundTrip(std::string_view input, Parse parse, Format format) {
  Value first{};
  Value again{};
  if (!parse(input, first).ok()) return;
  fuzzAssert(parse(format(first), again).ok() && again == first, "a quantity reads back as it was");
}

}  // namespace

void fuzzScenario(std::string_view input) {
  checkRoundTrip<Duration>(input, text::parseDuration, text::formatDuration);
  checkRoundTrip<std::uint64_t>(input, text::parseSize, text::formatSize);

  std::vector<harness::TracedKvBlock> blocks;
  fuzzAssert(!harness::parseTrace(input, blocks).ok() || !blocks.empty(), "a trace has a block");

  // These keys name files, and the fuzzer must not read the files of this machine.
  if (input.find("trace") != input.npos || input.find("library") != input.npos) return;
  const harness::ScenarioOrErrors loaded = harness::parseScenario(input, "fuzz.yaml");
  fuzzAssert(loaded.scenario.has_value() == loaded.errors.empty(),
             "there is a scenario or an error");
  for (const std::string& error : loaded.errors) {
    fuzzAssert(error.starts_with("fuzz.yaml:"), "an error names its file");
  }
}

}  // namespace moonquake::fuzz
