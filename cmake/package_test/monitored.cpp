// Exports an engine's metrics, as docs/reference/metrics.md shows.
#include <moonquake/engine.h>
#include <moonquake/prometheus.h>
#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>

int main() {
  const moonquake::TransferEngine engine;
  const auto collector = moonquake::makePrometheusCollector(engine.metricsReader());
  prometheus::Exposer exposer("127.0.0.1:0");
  exposer.RegisterCollectable(collector);

  const prometheus::MetricFamily first = collector->Collect().at(0);
  return first.name == "moonquake_engine_available" && first.metric.at(0).gauge.value == 1 ? 0 : 1;
}
