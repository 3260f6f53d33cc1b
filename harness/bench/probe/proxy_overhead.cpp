// Measures the overhead of the fault proxy's decorators, at both ends, while they inject no fault.
#include <moonquake/fault_env.h>
#include <moonquake/fault_proxy_transport.h>

#include "harness/bench/case_runner.h"
#include "harness/bench/probe/probes.h"
#include "harness/bench/target_server.h"

namespace moonquake::bench {
namespace {

NamedResults compareWithUndecorated(const BenchProbeOptions& options,
                                    const EngineOptions& decorated) {
  const EngineSpec spec{options.spec.config, decorated};
  const LocalTargetProcess our_target(spec);
  const LocalTargetProcess their_target(options.spec);
  BenchNode our_node(spec);
  BenchNode their_node(options.spec);
  CaseRunner ours(our_node, our_target.name(), options.bench_case, warmUpTimeFor(options.time));
  CaseRunner theirs(their_node, their_target.name(), options.bench_case,
                    warmUpTimeFor(options.time));
  NamedResults results = compareInterleaved(
      options.time, [&](Duration interval) { return ours.run(interval); },
      [&](Duration interval) { return theirs.run(interval); });
  ours.finish();
  theirs.finish();
  return results;
}

}  // namespace

NamedResults probeProxy(const BenchProbeOptions& options) {
  const auto wrap = [](TransportType, std::shared_ptr<Transport> inner) {
    return std::make_shared<FaultProxyTransport>(std::move(inner));
  };
  return compareWithUndecorated(options, {.wrap_transport = wrap});
}

NamedResults probeFaultEnv(const BenchProbeOptions& options) {
  return compareWithUndecorated(options, {.env = std::make_shared<FaultEnv>(Env::system())});
}

}  // namespace moonquake::bench
