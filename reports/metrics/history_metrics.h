// A history as Prometheus' metrics. docs/metrics.md describes them.
#pragma once

#include <prometheus/metric_family.h>

#include <ctime>
#include <string>
#include <vector>

namespace moonquake::reports {

using Families = std::vector<prometheus::MetricFamily>;

/// Reads the file as it is now. Throws a HistoryError.
Families readFamilies(const std::string& path, std::time_t now = std::time(nullptr));

/// All that can be said of a history that `readFamilies` refuses.
Families unreadableFamilies();

/// In Prometheus' text format.
std::string toText(const Families& families);

}  // namespace moonquake::reports
