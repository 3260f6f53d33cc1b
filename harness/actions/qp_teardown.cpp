#include "harness/actions/keywords.h"
#include "harness/actions/nic_faults.h"

namespace moonquake::harness {
namespace {

constexpr auto kWays = std::to_array<Word<QpTeardown>>({{"error", QpTeardown::kError},
                                                        {"reset", QpTeardown::kReset},
                                                        {"destroy", QpTeardown::kDestroy}});

std::size_t tearDown(Strike& strike, NodeIndex node) {
  return strike.cluster.tearDownQps(
      node, valueOf(kWays, strike.fault.values.word("how")),
      [&strike](const VerbsSite& site) { return strike.covers(site); });
}

}  // namespace

Action qpTeardownAction() {
  return {.spec = {.name = "qp_teardown",
                   .help = "Connected QPs die under the engine.",
                   .kind = ActionKind::kSingleAct,
                   .scope = {.nic = true, .peer = true},
                   .keys = {{.name = "how",
                             .type = ValueType::kWord,
                             .default_value = "error",
                             .help = "An error flushes their work; the others lose it silently.",
                             .words = textsOf(kWays)}}},
          .harm = silencesRdma,
          .act = tearDown};
}

}  // namespace moonquake::harness
