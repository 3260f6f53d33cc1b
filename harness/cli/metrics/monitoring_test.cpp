// Tests the shipped scrape config, alert rules and dashboard on a real Prometheus and Pushgateway.
#include <moonquake/fault_proxy_transport.h>
#include <moonquake/prometheus.h>
#include <moonquake/soft_rdma.h>
#include <prometheus/exposer.h>

#include "engine/testing/engine_fixture.h"
#include "harness/cli/metrics/metrics_fixture.h"
#include "reports/text/formatting.h"

namespace moonquake::cli {
namespace {

const std::string kMonitoringFolder =
    reports::shellQuote(MOONQUAKE_ROOT "/reports/metrics/monitoring");

/// Engines with every problem that an alert rule looks for: a dead NIC, a flapping NIC, failed
/// tasks, failovers, and a destroyed engine.
class UnhealthyEngines {
 public:
  UnhealthyEngines() {
    for (std::uint16_t i = 0; i < 2; ++i) {
      devices_[i] = network_->addHost({.gids = {softGid(i, 0), softGid(i, 1), softGid(i, 2)}});
      const auto proxy = [](TransportType type, std::shared_ptr<Transport> inner) {
        return std::make_shared<FaultProxyTransport>(
            inner, FaultPolicy{.status_corrupt_rate = type == RDMA ? 0.3 : 0});
      };
      engines_[i] = std::make_unique<TransferEngine>(
          config_, EngineOptions{.verbs = devices_[i], .wrap_transport = proxy});
      EXPECT_OK(engines_[i]->registerLocalMemory(memory_[i].data(), memory_[i].size()));
    }
    devices_[0]->setPortUp(2, false);
    EXPECT_OK(engines_[0]->openSegment(segment_, engines_[1]->getSegmentName()));
    const MetricsReader destroyed =
        TransferEngine(config_, {.verbs = network_->addHost({.gids = {softGid(2, 0)}})})
            .metricsReader();
    collector_ = makePrometheusCollector({{"near", engines_[0]->metricsReader()},
                                          {"far", engines_[1]->metricsReader()},
                                          {"gone", destroyed}});
    exposer_.RegisterCollectable(collector_);
  }

  int port() const { return exposer_.GetListeningPorts().at(0); }
  std::uint64_t bytes() const { return bytes_; }

  void runTraffic() {
    for (const Request::OpCode opcode : {Request::READ, Request::WRITE}) {
      const Request request{opcode, memory_[0].data(), segment_, test::addressOf(&memory_[1]), 100};
      EXPECT_OK(engines_[0]->transferSync({request}));
      bytes_ += request.length;
    }
    EXPECT_FALSE(engines_[0]->transferSync({{Request::READ, &memory_[0], segment_, 8, 1}}).ok());
    devices_[0]->setPortUp(1, engines_[0]->metricsReader()().nics[1].rails_up == 0);
  }

 private:
  const std::shared_ptr<Config> config_ = test::makeConfig(
      {{"log_level", "off"}, {"transfer_timeout", "60s"}, {"control_timeout", "30s"}});
  std::array<std::array<char, 100>, 2> memory_{};
  std::shared_ptr<SoftSwitch> network_ = SoftSwitch::create(Env::system());
  std::array<std::shared_ptr<SoftRdma>, 2> devices_;
  std::array<std::unique_ptr<TransferEngine>, 2> engines_;
  SegmentID segment_ = 0;
  std::uint64_t bytes_ = 0;
  std::shared_ptr<prometheus::Collectable> collector_;
  prometheus::Exposer exposer_{"127.0.0.1:0"};
};

class MonitoringTest : public MetricsFixture {
 protected:
  void SetUp() override { SKIP_WITHOUT_PROMETHEUS(); }

  std::vector<std::string> linesOf(const std::string& script) {
    EXPECT_EQ(shell(script), 0) << output;
    std::istringstream text(output);
    std::vector<std::string> lines;
    for (std::string line; std::getline(text, line);) lines.push_back(line);
    return lines;
  }

  /// Starts Prometheus with the shipped config, changed to use the test's ports and a shorter
  /// scrape interval.
  void startPrometheus(int engine, const std::string& exporter, const std::string& gateway) {
    ASSERT_EQ(shell(fmt::format("cp {0}/rules.yml . && sed 's/:9465/:{1}/; s/127.0.0.1:9464/{2}/; "
                                "s/127.0.0.1:9091/{3}/; s/15s/500ms/' {0}/prometheus.yml >p.yml",
                                kMonitoringFolder, engine, exporter, gateway)),
              0);
    api_ = startServer("prometheus",
                       "prometheus --config.file=p.yml --storage.tsdb.path=data "
                       "--web.listen-address=127.0.0.1:0",
                       "Listening on") +
           "/api/v1/";
  }

  /// Retries the query until it returns a numeric value.
  void expectData(const std::string& query, const Closure& between_retries = [] {}) {
    const std::string query_command =
        fmt::format("curl -sS {}query --data-urlencode query={}", api_, reports::shellQuote(query));
    const bool has_data = test::eventually([&] {
      if (shell(query_command) == 0 && hasNumber()) return true;
      between_retries();
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
      return HasFailure();
    });
    EXPECT_TRUE(has_data) << query << "\n" << output;
  }

  std::vector<std::string> loadedAlerts() {
    return linesOf(fmt::format("curl -sSf {}rules | jq -r '.data.groups[].rules[].name'", api_));
  }

 private:
  /// A sample has the form "value":[TIME,"NUMBER"].
  bool hasNumber() const {
    for (auto at = output.find("\"]}"); at != std::string::npos; at = output.find("\"]}", at + 1)) {
      if (std::isdigit(output[at - 1]) != 0) return true;
    }
    return false;
  }

  std::string api_;
};

TEST_F(MonitoringTest, PromtoolPassesTheConfigAndTheRulesTests) {
  EXPECT_EQ(shell(fmt::format("promtool check config {0}/prometheus.yml && "
                              "promtool test rules {0}/rules_test.yml",
                              kMonitoringFolder)),
            0)
      << output;
  const auto named = [this](const std::string& key, const std::string& file) {
    return linesOf(
        fmt::format("sed -n 's/.* {}: //p' {}/{} | sort -u", key, kMonitoringFolder, file));
  };
  EXPECT_EQ(named("alert", "rules.yml"), named("alertname", "rules_test.yml"));
}

TEST_F(MonitoringTest, EveryQueryOfTheDashboardAndTheRulesReturnsData) {
  record(5, "asan");
  record(2, "asan", "v1-old");
  record(1, "asan", "v1-old");
  record(0, "tsan", "v1-new");
  UnhealthyEngines engines;
  const Closure run_traffic = [&engines] { engines.runTraffic(); };
  run_traffic();
  EXPECT_EQ(shell(fmt::format("curl -sSf 127.0.0.1:{}/metrics | grep moonquake_engine_ | "
                              "promtool check metrics",
                              engines.port())),
            0)
      << output;
  const std::string gateway = startGateway();
  ASSERT_EQ(metrics("--history h.db --push " + gateway), 0) << output;
  startPrometheus(engines.port(), startExporter(), gateway);
  ASSERT_FALSE(HasFailure());

  expectData(R"(sum(moonquake_runs_total{job="moonquake-history"}) == 40)");
  expectData(R"(sum(moonquake_runs_total{job="moonquake"}) == 40)");
  const std::vector<std::string> queries = linesOf(R"jq(jq -r '
      (.panels[].targets[]?.expr | gsub("\\$(instance|case)"; ".*") | gsub("\\$__rate_interval"; "1m")),
      (.templating.list[] | select(.type == "query").query
        | sub("label_values\\((?<metric>.*), (?<key>.*)\\)"; "\(.metric){\(.key)!=\"\"}"))
      ' )jq" + kMonitoringFolder + "/dashboard.json");
  EXPECT_GE(queries.size(), 20U);
  for (const std::string& query : queries) expectData(query, run_traffic);

  // The remaining rules fire when a benchmark changes, the history becomes unreadable and the
  // exporter dies.
  expectData(R"(count_over_time(moonquake_benchmark_ratio{job!="moonquake"}[9m]) > 5)",
             run_traffic);
  const auto expect_alert = [&](const std::string& name) {
    expectData(fmt::format(R"(last_over_time(ALERTS{{alertname="{}"}}[9m]))", name), run_traffic);
  };
  record(-1, "release", "", 0.1);
  expect_alert("MoonquakeBenchmarkMoved");
  ASSERT_EQ(shell("rm h.db"), 0);
  expect_alert("MoonquakeHistoryUnreadable");
  EXPECT_EQ(stopServer("exporter"), 0);
  const std::vector<std::string> alerts = loadedAlerts();
  EXPECT_GE(alerts.size(), 10U);
  for (const std::string& alert : alerts) expect_alert(alert);

  expectData(fmt::format("sum(moonquake_engine_transferred_bytes_total) == {}", engines.bytes()));
}

}  // namespace
}  // namespace moonquake::cli
