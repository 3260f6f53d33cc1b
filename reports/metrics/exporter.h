#pragma once

#include <functional>
#include <memory>
#include <string>

namespace prometheus {
class Collectable;
class Exposer;
}  // namespace prometheus

namespace moonquake::reports {

/// Serves a history's metrics over HTTP, from its own threads, until it is destroyed. Each scrape
/// reopens the file, so the file may be extended or replaced.
class MetricsExporter {
 public:
  /// This is called, on any thread, with the reason why a scrape could not read the history.
  using ErrorSink = std::function<void(const std::string&)>;

  /// `address` is "HOST:PORT", or "PORT" for loopback. Port 0 picks a free port. Throws
  /// std::runtime_error if it cannot listen there.
  MetricsExporter(std::string history_path, const std::string& address, ErrorSink on_error);
  ~MetricsExporter();

  const std::string& url() const { return url_; }

 private:
  std::shared_ptr<prometheus::Collectable> collector_;
  std::unique_ptr<prometheus::Exposer> exposer_;
  std::string url_;
};

}  // namespace moonquake::reports
