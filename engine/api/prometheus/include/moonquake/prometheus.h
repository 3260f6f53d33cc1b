// Exports an engine's counters to prometheus-cpp as `moonquake_engine_*`. Link
// moonquake::prometheus.
//
// A collector is thread-safe, and may outlive its engines. Exposer and Gateway hold only a weak
// pointer to it, so keep your pointer for as long as the metrics should be exported.
#pragma once

#include <moonquake/metrics.h>
#include <prometheus/collectable.h>

#include <map>
#include <memory>
#include <string>

namespace moonquake {

/// Creates a collector for one engine. Pass the result of `TransferEngine::metricsReader()`.
[[nodiscard]] std::shared_ptr<prometheus::Collectable> makePrometheusCollector(
    MetricsReader engine);

/// Creates a collector for several engines in one process. Each key, which must be UTF-8, becomes
/// the `engine` label of that engine's samples.
[[nodiscard]] std::shared_ptr<prometheus::Collectable> makePrometheusCollector(
    std::map<std::string, MetricsReader> engines);

}  // namespace moonquake
