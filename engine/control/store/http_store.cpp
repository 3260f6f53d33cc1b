// The server expires nothing. So a value says when it ends, by the server's own Date header, and
// readers take one that has ended for absent. No two machines' clocks are compared.
#include "engine/control/store/http_store.h"

#include <nlohmann/json.hpp>

#include "engine/control/store/encoding.h"
#include "engine/control/store/http_client.h"

namespace moonquake::store {
namespace {

constexpr long kHttpNotFound = 404;

Value unstamped(const HttpAnswer& answer) {
  if (answer.code == kHttpNotFound) return std::nullopt;
  if (answer.body.size() > kMaxValueBytes) return answer.body;
  auto json = nlohmann::json::parse(answer.body, nullptr, false);
  if (!json.is_object() || !json.contains("expires") || !json["expires"].is_number_integer()) {
    return answer.body;
  }
  if (answer.date && *answer.date > json["expires"].get<std::time_t>()) return std::nullopt;
  json.erase("expires");
  return json.dump();
}

class HttpStore final : public Store {
 public:
  HttpStore(const Context& context, Server server)
      : server_(std::move(server)),
        ttl_(std::chrono::ceil<std::chrono::seconds>(context.settings.store.ttl)),
        client_(context) {}

  std::string title() const override { return "the HTTP store at " + server_.authority; }

  void get(const std::string& key, OnValue done) override {
    client_.send(request("GET", key), [this, done](const Status& status, const HttpAnswer& answer) {
      if (!status.ok()) return done(status, {});
      if (!answer.ok() && answer.code != kHttpNotFound)
        return done(answer.toStatus(answer.body), {});
      date_ = answer.date;
      done({}, unstamped(answer));
    });
  }

  // Nothing can be compared here. Of two that write at once, the loser finds out when it next
  // reads.
  void put(const std::string& key, const Value& /*seen*/, const std::string& value,
           OnWritten done) override {
    HttpRequest stamped = request("PUT", key);
    auto json = nlohmann::json::parse(value);
    if (date_) json["expires"] = *date_ + ttl_.count();
    stamped.body = json.dump();
    client_.send(std::move(stamped), [done](const Status& status, const HttpAnswer& answer) {
      done(status.ok() ? answer.toStatus(answer.body) : status, answer.ok());
    });
  }

  void remove(const std::string& key, const std::string& value, Closure done) override {
    get(key, [this, key, value, done](const Status&, const Value& seen) {
      if (seen != value) return done();
      client_.send(request("DELETE", key), [done](const Status&, const HttpAnswer&) { done(); });
    });
  }

 private:
  HttpRequest request(std::string method, const std::string& key) const {
    const std::string query = server_.query.empty() ? "" : server_.query + "&";
    HttpRequest made{std::move(method),
                     server_.origin() + server_.path + "?" + query + "key=" + percentEncoded(key)};
    if (!server_.user.empty() || !server_.password.empty()) {
      made.authorization = "Basic " + toBase64(server_.user + ":" + server_.password);
    }
    return made;
  }

  const Server server_;
  const std::chrono::seconds ttl_;
  std::optional<std::time_t> date_;  ///< Of the last `get`.
  HttpClient client_;
};

}  // namespace

std::unique_ptr<Store> makeHttpStore(const Context& context, const Server& server) {
  return std::make_unique<HttpStore>(context, server);
}

}  // namespace moonquake::store
