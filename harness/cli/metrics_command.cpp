#include <fmt/core.h>
#include <unistd.h>

#include <csignal>

#include "harness/campaign/console.h"
#include "harness/cli/subcommand.h"
#include "harness/process/file_io.h"
#include "harness/process/posix_util.h"
#include "reports/metrics/exporter.h"
#include "reports/metrics/history_metrics.h"
#include "reports/metrics/pushgateway.h"

namespace moonquake::cli {
namespace {

void serve(const std::string& history, const std::string& address) {
  const sigset_t stop = harness::blockStopSignals();
  const reports::MetricsExporter exporter(history, address, [](const std::string& error) {
    campaign::print(stderr, fmt::format("moonquake: {}\n", error));
  });
  campaign::print(stdout, fmt::format("serving {}\n", exporter.url()));
  int signal = 0;
  sigwait(&stop, &signal);
}

int metrics(const CommandArguments& arguments) {
  const auto history = arguments.get("--history");
  const auto address = arguments.get("--listen");
  const auto gateway = arguments.get("--push");
  if (!history) throw UsageError("metrics needs --history DB, the file that triage records to");
  if (address && gateway) throw UsageError("give --listen or --push, not both");

  // The history is read even before serving, so that a wrong path is reported at once.
  const std::string text = reports::toPrometheusText(reports::readHistoryMetrics(*history));
  if (address) {
    serve(*history, *address);
  } else if (gateway) {
    reports::pushToGateway(*gateway, text);
  } else if (!harness::writeAll(harness::checkFd(dup(STDOUT_FILENO), "standard output"), text) &&
             errno != EPIPE) {
    harness::throwErrno("cannot write the metrics");
  }
  return kExitPassed;
}

}  // namespace

Subcommand metricsCommand() {
  return {.name = "metrics",
          .help = "Print, serve or push a history's metrics for Prometheus.",
          .options = {{"--history", "DB", "The history database that triage has recorded to."},
                      {"--listen", "[HOST:]PORT",
                       "Serve /metrics until stopped. HOST is 127.0.0.1 unless given."},
                      {"--push", "URL", "Push the metrics once to this Pushgateway."}},
          .run = metrics};
}

}  // namespace moonquake::cli
