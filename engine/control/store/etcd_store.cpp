// The etcd metadata store. The key is attached to a lease, and only the lease is renewed: each
// write would add a revision, and an etcd that nobody compacts stops once revisions have filled its
// quota.
#include <nlohmann/json.hpp>
#include <nlohmann/json_fwd.hpp>

#include <algorithm>
#include <string>
#include <vector>

#include "engine/control/store/http_client.h"
#include "engine/control/store/metadata_store.h"
#include "engine/control/store/server_url.h"
#include "engine/util/text/strings.h"

namespace moonquake::store {

/// A client of an etcd cluster's JSON gateway. It logs in if a user is given, and fails over to the
/// next member when one fails. Callbacks and errors follow the rules of MetadataStore.
class EtcdClient {
 public:
  /// Extracts what the caller needs from the response. It may throw nlohmann::json's exceptions.
  using ResponseParser = std::function<void(const nlohmann::json& response)>;
  using DoneCallback = std::function<void(const Status&)>;

  EtcdClient(const StoreContext& context, std::vector<ServerUrl> servers)
      : servers_(std::move(servers)), http_(context) {}

  const std::vector<ServerUrl>& servers() const { return servers_; }
  /// `path` is relative to /v3/, such as "kv/range".
  void call(const std::string& path, const nlohmann::json& body, ResponseParser parse,
            DoneCallback done);

 private:
  struct PendingCall {
    std::string path;
    std::string body;
    ResponseParser parse;
    DoneCallback done;
    std::size_t members_tried = 0;
    bool logged_in = false;  ///< Whether this call has already logged in once.
  };

  void send(PendingCall call);
  void logIn(PendingCall call, std::size_t member);
  void finishOrFailOver(PendingCall call, std::size_t member, const Status& status);
  HttpRequest makeRequest(std::size_t member, const std::string& path, std::string body) const;

  const std::vector<ServerUrl> servers_;
  std::size_t member_ = 0;
  std::string token_;
  bool ever_logged_in_ = false;  ///< Whether the password has ever been accepted.
  HttpClient http_;
};

namespace {

constexpr long kUnauthorized = 401;

bool messageContains(const Status& status, std::string_view text) {
  return status.message().find(text) != std::string::npos;
}

Status parseGatewayResponse(const HttpResponse& response, const EtcdClient::ResponseParser& parse) {
  try {
    const auto json = nlohmann::json::parse(response.body);
    if (json.contains("error") || !response.ok()) {
      // A streaming call nests its error one level down, and may send it with status 200.
      const bool nested = json.contains("error") && json["error"].is_object();
      const auto cause = (nested ? json["error"] : json).at("message").get<std::string>();
      const bool transient =
          response.ok() || cause.ends_with("lease not found") || cause.ends_with("for learner");
      return transient ? Status::Unavailable("it answered " + text::quote(cause))
                       : response.toStatus(cause);
    }
    if ((json.contains("result") ? json["result"] : json).at("header").is_object()) {
      parse(json);
      return {};
    }
  } catch (const nlohmann::json::exception&) {
    if (!response.ok()) return response.toStatus(response.body);
  }
  return Status::InvalidArgument("the server does not speak etcd's protocol: " +
                                 text::quote(response.body));
}

}  // namespace

void EtcdClient::call(const std::string& path, const nlohmann::json& body, ResponseParser parse,
                      DoneCallback done) {
  send({path, body.dump(), std::move(parse), std::move(done)});
}

void EtcdClient::send(PendingCall call) {
  const bool has_user = !servers_.front().user.empty();
  if (has_user && token_.empty() && !call.logged_in) return logIn(std::move(call), member_);
  HttpRequest http_request = makeRequest(member_, call.path, call.body);
  http_request.authorization = token_;
  http_.send(std::move(http_request), [this, call, has_user, member = member_](
                                          const Status& status, const HttpResponse& response) {
    const Status outcome = status.ok() ? parseGatewayResponse(response, call.parse) : status;
    // A token expires with time, at a restart, and at any change to the users.
    const bool expired = response.code == kUnauthorized ||
                         messageContains(outcome, "auth store is old") ||
                         messageContains(outcome, "revision in header is old");
    if (has_user && expired && !call.logged_in) return logIn(call, member);
    finishOrFailOver(call, member, outcome);
  });
}

void EtcdClient::logIn(PendingCall call, std::size_t member) {
  call.logged_in = true;
  const nlohmann::json body = {{"name", servers_.front().user},
                               {"password", servers_.front().password}};
  http_.send(makeRequest(member, "auth/authenticate",
                         body.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)),
             [this, call, member](Status status, const HttpResponse& response) {
               std::string token;
               const auto parse = [&token](const nlohmann::json& json) {
                 json.at("token").get_to(token);
               };
               if (status.ok()) status = parseGatewayResponse(response, parse);
               if (status.ok() && (token.empty() || !std::ranges::all_of(token, text::isGraphic))) {
                 status = Status::InvalidArgument("it gave a token that cannot be used");
               }
               // An administrator may disable authentication while an engine is running.
               const bool auth_disabled =
                   ever_logged_in_ && messageContains(status, "authentication is not enabled");
               if (!status.ok() && !auth_disabled) return finishOrFailOver(call, member, status);
               ever_logged_in_ = true;
               token_ = token;
               send(call);
             });
}

void EtcdClient::finishOrFailOver(PendingCall call, std::size_t member, const Status& status) {
  if (status.ok() || status.code() == Status::Code::kInvalidArgument) return call.done(status);
  // A token holds a Raft index, and a cluster that restarted empty blocks until it reaches that
  // index.
  if (status.code() == Status::Code::kTimeout) token_.clear();
  call.logged_in = false;
  if (member == member_) member_ = (member + 1) % servers_.size();
  if (++call.members_tried == servers_.size()) return call.done(status);
  send(std::move(call));
}

HttpRequest EtcdClient::makeRequest(std::size_t member, const std::string& path,
                                    std::string body) const {
  return {"POST", servers_[member].origin() + "/v3/" + path, std::move(body)};
}

namespace {

// The gateway writes 64-bit numbers as strings, and omits any field that is zero, false or empty.
using Json = nlohmann::json;

class EtcdStore final : public MetadataStore {
 public:
  EtcdStore(const StoreContext& context, const std::vector<ServerUrl>& servers)
      : ttl_(std::chrono::ceil<std::chrono::seconds>(context.settings.store.ttl)),
        client_(context, servers) {}

  std::string displayName() const override {
    std::string members;
    for (const ServerUrl& server : client_.servers()) members += "," + server.authority;
    return "the etcd store at " + members.substr(1);
  }
  std::string serverHost() const override { return client_.servers().front().address.host; }

  void get(const std::string& key, GetCallback done) override {
    const auto value = std::make_shared<OptionalValue>();
    const auto parse = [value](const Json& response) {
      if (!response.contains("kvs")) return;
      const std::string text = response["kvs"].at(0).value("value", "");
      *value = fromBase64(text).value_or(text);
    };
    client_.call("kv/range", {{"key", toBase64(key)}}, parse,
                 [value, done](const Status& status) { done(status, *value); });
  }

  void put(const std::string& key, const OptionalValue& expected, const std::string& value,
           PutCallback done) override {
    const auto write_if_needed = [=, this](const Status& status, bool renewed) {
      if (!status.ok() || (renewed && expected == value)) return done(status, status.ok());
      compareAndSwap(key, expected, value, done);
    };
    if (lease_.empty()) return grantLease(write_if_needed);
    const auto alive = std::make_shared<bool>();
    const auto parse = [alive](const Json& response) {
      const std::string ttl = response.at("result").value("TTL", "0");
      *alive = ttl != "0" && !ttl.starts_with('-');
    };
    client_.call("lease/keepalive", {{"ID", lease_}}, parse, [=, this](const Status& status) {
      if (status.ok() && !*alive) return grantLease(write_if_needed);
      write_if_needed(status, true);
    });
  }

  // Revoking our lease leaves a successor's value in place, since that is attached to another
  // lease.
  void remove(const std::string& /*key*/, const std::string& /*value*/, Closure done) override {
    client_.call(
        "lease/revoke", {{"ID", lease_.empty() ? "0" : lease_}}, [](const Json&) {},
        [done](const Status&) { done(); });
  }

 private:
  void grantLease(const std::function<void(const Status&, bool renewed)>& on_granted) {
    client_.call(
        "lease/grant", {{"TTL", ttl_.count()}},
        [this](const Json& response) { response.at("ID").get_to(lease_); },
        [on_granted](const Status& status) { on_granted(status, false); });
  }

  void compareAndSwap(const std::string& key, const OptionalValue& expected,
                      const std::string& value, const PutCallback& done) {
    Json unchanged = expected ? Json{{"target", "VALUE"}, {"value", toBase64(*expected)}}
                              : Json{{"target", "CREATE"}, {"create_revision", 0}};
    unchanged["key"] = toBase64(key);
    Json change;
    change["request_put"] = {{"key", toBase64(key)}, {"value", toBase64(value)}, {"lease", lease_}};
    const auto written = std::make_shared<bool>();
    client_.call(
        "kv/txn", {{"compare", Json::array({unchanged})}, {"success", Json::array({change})}},
        [written](const Json& response) { *written = response.value("succeeded", false); },
        [written, done](const Status& status) { done(status, *written); });
  }

  const std::chrono::seconds ttl_;
  std::string lease_;
  EtcdClient client_;
};

}  // namespace

Status makeEtcdStore(const StoreContext& context, std::unique_ptr<MetadataStore>& store) {
  std::vector<ServerUrl> servers;
  if (Status status = parseServers(context.settings.store, servers); !status.ok()) return status;
  store = std::make_unique<EtcdStore>(context, servers);
  return {};
}

}  // namespace moonquake::store
