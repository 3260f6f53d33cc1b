// What the fault proxy's decorators cost while they inject nothing, at both ends.
#include <moonquake/fault_env.h>
#include <moonquake/fault_proxy_transport.h>

#include "harness/bench/case_runner.h"
#include "harness/bench/probe/probes.h"
#include "harness/bench/target_server.h"

namespace moonquake::bench {
namespace {

Readings againstPlain(const Probe& probe, const EngineOptions& decorated) {
  const Recipe recipe{probe.recipe.config, decorated};
  const LocalTarget our_target(recipe);
  const LocalTarget their_target(probe.recipe);
  Node our_node(recipe);
  Node their_node(probe.recipe);
  Trial ours(our_node, our_target.name(), probe.what, warmUpFor(probe.time));
  Trial theirs(their_node, their_target.name(), probe.what, warmUpFor(probe.time));
  Readings readings = duel(
      probe.time, [&](Duration turn) { return ours.run(turn); },
      [&](Duration turn) { return theirs.run(turn); });
  ours.finish();
  theirs.finish();
  return readings;
}

}  // namespace

Readings probeProxy(const Probe& probe) {
  const auto wrap = [](TransportType, std::shared_ptr<Transport> inner) {
    return std::make_shared<FaultProxyTransport>(std::move(inner));
  };
  return againstPlain(probe, {.wrap_transport = wrap});
}

Readings probeFaultEnv(const Probe& probe) {
  return againstPlain(probe, {.env = std::make_shared<FaultEnv>(Env::system())});
}

}  // namespace moonquake::bench
