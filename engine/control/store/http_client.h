#pragma once

#include <ctime>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "engine/control/store/metadata_store.h"
#include "engine/util/lifetime_guard.h"

namespace moonquake::store {

struct HttpRequest {
  std::string method;
  std::string url;
  std::string body{};           ///< JSON, if any.
  std::string authorization{};  ///< The header's value, if any.
};

struct HttpAnswer {
  long code = 0;
  std::string body{};
  std::optional<std::time_t> date{};  ///< By the server's clock.

  bool ok() const { return code >= 200 && code < 300; }
  /// What its code means to a Store's caller. `cause` is the server's own text.
  Status toStatus(std::string_view cause) const;
};

/// libcurl, on an executor of its own, where requests run side by side. It uses no proxy and
/// follows no redirect. Callbacks and errors are as a Store's.
class HttpClient {
 public:
  /// The status is OK if the server answered at all.
  using OnAnswer = std::function<void(const Status&, const HttpAnswer&)>;

  explicit HttpClient(const Context& context);
  /// Drops what is under way.
  ~HttpClient();

  void send(HttpRequest request, OnAnswer done);

 private:
  class Pump;

  std::unique_ptr<Pump> pump_;
  Lifetime lifetime_;
};

}  // namespace moonquake::store
