// An HTTP client for the metadata stores, and the text encodings that their requests need.
#pragma once

#include <ctime>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "engine/control/store/metadata_store.h"
#include "engine/util/lifetime_guard.h"

namespace moonquake::store {

std::string percentEncoded(const std::string& text);
std::string toBase64(const std::string& bytes);
std::optional<std::string> fromBase64(const std::string& text);

struct HttpRequest {
  std::string method;
  std::string url;
  std::string body{};           ///< JSON, or empty.
  std::string authorization{};  ///< The Authorization header, or empty.
};

struct HttpResponse {
  long code = 0;
  std::string body{};
  std::optional<std::time_t> date{};  ///< The Date header, by the server's clock.

  bool ok() const { return code >= 200 && code < 300; }
  /// Maps the HTTP status code to a MetadataStore error. `cause` is the server's own message.
  Status toStatus(std::string_view cause) const;
};

/// Runs HTTP requests concurrently with libcurl, on an executor of its own. It uses no proxy and
/// follows no redirect. Callbacks and errors follow the rules of MetadataStore.
class HttpClient {
 public:
  /// The status is OK if the server responded at all, whatever its status code.
  using ResponseCallback = std::function<void(const Status&, const HttpResponse&)>;

  explicit HttpClient(const StoreContext& context);
  /// Drops the requests that are in flight, without running their callbacks.
  ~HttpClient();

  void send(HttpRequest request, ResponseCallback done);

 private:
  class CurlWorker;

  std::unique_ptr<CurlWorker> worker_;
  LifetimeGuard lifetime_;
};

}  // namespace moonquake::store
