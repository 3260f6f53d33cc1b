// An engine's counters as `moonquake_engine_*`, for prometheus-cpp. Link moonquake::prometheus.
//
// A collector is thread-safe, and may outlive its engines. Exposer and Gateway hold it only weakly,
// so keep the pointer for as long as it should be exported.
#pragma once

#include <moonquake/metrics.h>
#include <prometheus/collectable.h>

#include <map>
#include <memory>
#include <string>

namespace moonquake {

/// Takes `TransferEngine::metricsReader()`.
[[nodiscard]] std::shared_ptr<prometheus::Collectable> makePrometheusCollector(
    MetricsReader engine);

/// For several engines in one process. Each name, which must be UTF-8, is its `engine` label.
[[nodiscard]] std::shared_ptr<prometheus::Collectable> makePrometheusCollector(
    std::map<std::string, MetricsReader> engines);

}  // namespace moonquake
