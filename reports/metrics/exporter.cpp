#include "reports/metrics/exporter.h"

#include <fmt/core.h>
#include <prometheus/exposer.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <stdexcept>

#include "reports/metrics/history_metrics.h"

namespace moonquake::reports {
namespace {

class HistoryCollector final : public prometheus::Collectable {
 public:
  HistoryCollector(std::string path, MetricsExporter::ErrorSink on_error)
      : path_(std::move(path)), on_error_(std::move(on_error)) {}

  MetricFamilies Collect() const override {
    try {
      return readHistoryMetrics(path_);
    } catch (const std::exception& error) {  // The calling web server is written in C.
      on_error_(error.what());
      return unreadableHistoryMetrics();
    }
  }

 private:
  const std::string path_;
  const MetricsExporter::ErrorSink on_error_;
};

bool isHost(std::string_view host) {
  const bool bracketed = host.size() > 2 && host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  return std::ranges::all_of(host, [bracketed](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '.' ||
           c == (bracketed ? ':' : '-');
  });
}

/// The address is validated here because, in the web server's own syntax, a bare port or a list
/// opens every interface.
std::pair<std::string, std::uint16_t> parseAddress(const std::string& address) {
  const std::size_t colon = address.rfind(':');
  const std::string host = colon == std::string::npos ? "" : address.substr(0, colon);
  const char* const end = address.data() + address.size();
  std::uint16_t port = 0;
  const auto [stop, error] = std::from_chars(address.data() + (colon + 1), end, port);
  if (error != std::errc() || stop != end || !isHost(host)) {
    throw std::runtime_error(fmt::format(
        "\"{}\" is not an address to listen on; give a port, as in 9464, or HOST:PORT, as in "
        "0.0.0.0:9464 or [::1]:9464",
        address));
  }
  return {host.empty() ? "127.0.0.1" : host, port};
}

}  // namespace

MetricsExporter::MetricsExporter(std::string history_path, const std::string& address,
                                 ErrorSink on_error)
    : collector_(std::make_shared<HistoryCollector>(std::move(history_path), std::move(on_error))) {
  const auto [host, port] = parseAddress(address);
  const std::string where = fmt::format("{}:{}", host, port);
  try {
    exposer_ = std::make_unique<prometheus::Exposer>(where);
  } catch (const std::runtime_error&) {  // The exception gives no reason.
    throw std::runtime_error(fmt::format(
        "cannot listen on {}: the port is taken or reserved, or the host is not this machine",
        where));
  }
  exposer_->RegisterCollectable(collector_);
  url_ = fmt::format("http://{}:{}/metrics", host, exposer_->GetListeningPorts().at(0));
}

MetricsExporter::~MetricsExporter() = default;

}  // namespace moonquake::reports
