#pragma once

#include <functional>
#include <memory>
#include <string>

namespace prometheus {
class Collectable;
class Exposer;
}  // namespace prometheus

namespace moonquake::reports {

/// Serves a history's metrics over HTTP, from threads of its own, for as long as it exists. Each
/// scrape opens the file anew, so it may be added to or replaced.
class Exporter {
 public:
  /// Told why a scrape could not read the history, on any thread.
  using ErrorSink = std::function<void(const std::string&)>;

  /// `address` is "HOST:PORT", or "PORT" for loopback; port 0 picks a free one. Throws
  /// std::runtime_error if it cannot listen there.
  Exporter(std::string history_path, const std::string& address, ErrorSink on_error);
  ~Exporter();

  const std::string& url() const { return url_; }

 private:
  std::shared_ptr<prometheus::Collectable> collector_;
  std::unique_ptr<prometheus::Exposer> exposer_;
  std::string url_;
};

}  // namespace moonquake::reports
