// The HTTP metadata store, for a server that supports only GET, PUT and DELETE on `URL?key=KEY`.
// The server expires nothing, so each value carries its expiry time, based on the server's own Date
// header, and readers treat an expired value as absent. No two machines' clocks are compared.
#include <nlohmann/json.hpp>

#include "engine/control/store/http_client.h"
#include "engine/control/store/metadata_store.h"
#include "engine/control/store/server_url.h"

namespace moonquake::store {
namespace {

constexpr long kHttpNotFound = 404;

OptionalValue unexpiredValue(const HttpResponse& response) {
  if (response.code == kHttpNotFound) return std::nullopt;
  if (response.body.size() > kMaxValueBytes) return response.body;
  auto json = nlohmann::json::parse(response.body, nullptr, false);
  if (!json.is_object() || !json.contains("expires") || !json["expires"].is_number_integer()) {
    return response.body;
  }
  if (response.date && *response.date > json["expires"].get<std::time_t>()) return std::nullopt;
  json.erase("expires");
  return json.dump();
}

class HttpStore final : public MetadataStore {
 public:
  HttpStore(const StoreContext& context, ServerUrl server)
      : server_(std::move(server)),
        ttl_(std::chrono::ceil<std::chrono::seconds>(context.settings.store.ttl)),
        client_(context) {}

  std::string displayName() const override { return "the HTTP store at " + server_.authority; }
  std::string serverHost() const override { return server_.address.host; }

  void get(const std::string& key, GetCallback done) override {
    client_.send(makeRequest("GET", key),
                 [this, done](const Status& status, const HttpResponse& response) {
                   if (!status.ok()) return done(status, {});
                   if (!response.ok() && response.code != kHttpNotFound)
                     return done(response.toStatus(response.body), {});
                   server_date_ = response.date;
                   done({}, unexpiredValue(response));
                 });
  }

  // This server has no compare-and-swap. If two engines write at once, the loser finds out at its
  // next read.
  void put(const std::string& key, const OptionalValue& /*seen*/, const std::string& value,
           PutCallback done) override {
    HttpRequest put_request = makeRequest("PUT", key);
    auto json = nlohmann::json::parse(value);
    if (server_date_) json["expires"] = *server_date_ + ttl_.count();
    put_request.body = json.dump();
    client_.send(std::move(put_request),
                 [done](const Status& status, const HttpResponse& response) {
                   done(status.ok() ? response.toStatus(response.body) : status, response.ok());
                 });
  }

  void remove(const std::string& key, const std::string& value, Closure done) override {
    get(key, [this, key, value, done](const Status&, const OptionalValue& seen) {
      if (seen != value) return done();
      client_.send(makeRequest("DELETE", key),
                   [done](const Status&, const HttpResponse&) { done(); });
    });
  }

 private:
  HttpRequest makeRequest(std::string method, const std::string& key) const {
    const std::string query = server_.query.empty() ? "" : server_.query + "&";
    HttpRequest http_request{std::move(method), server_.origin() + server_.path + "?" + query +
                                                    "key=" + percentEncoded(key)};
    if (!server_.user.empty() || !server_.password.empty()) {
      http_request.authorization = "Basic " + toBase64(server_.user + ":" + server_.password);
    }
    return http_request;
  }

  const ServerUrl server_;
  const std::chrono::seconds ttl_;
  std::optional<std::time_t> server_date_;  ///< The Date header of the last `get`.
  HttpClient client_;
};

}  // namespace

Status makeHttpStore(const StoreContext& context, std::unique_ptr<MetadataStore>& store) {
  std::vector<ServerUrl> servers;
  if (Status status = parseServers(context.settings.store, servers); !status.ok()) return status;
  store = std::make_unique<HttpStore>(context, servers.front());
  return {};
}

}  // namespace moonquake::store
