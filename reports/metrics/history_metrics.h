// Converts a history to Prometheus metrics. docs/reference/metrics.md describes them.
#pragma once

#include <prometheus/metric_family.h>

#include <ctime>
#include <string>
#include <vector>

namespace moonquake::reports {

using MetricFamilies = std::vector<prometheus::MetricFamily>;

/// Reads the file as it is now. Throws a HistoryError.
MetricFamilies readHistoryMetrics(const std::string& path, std::time_t now = std::time(nullptr));

/// Returns the metrics to serve when `readHistoryMetrics` throws.
MetricFamilies unreadableHistoryMetrics();

std::string toPrometheusText(const MetricFamilies& families);

}  // namespace moonquake::reports
