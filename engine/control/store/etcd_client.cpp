#include "engine/control/store/etcd_client.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "engine/util/text/strings.h"

namespace moonquake::store {
namespace {

constexpr long kUnauthorized = 401;

bool says(const Status& status, std::string_view words) {
  return status.message().find(words) != std::string::npos;
}

Status readGatewayAnswer(const HttpAnswer& answer, const EtcdGateway::Read& read) {
  try {
    const auto json = nlohmann::json::parse(answer.body);
    if (json.contains("error") || !answer.ok()) {
      // A call that streams has its error one level down, perhaps after a status of 200.
      const bool nested = json.contains("error") && json["error"].is_object();
      const auto cause = (nested ? json["error"] : json).at("message").get<std::string>();
      const bool passes =
          answer.ok() || cause.ends_with("lease not found") || cause.ends_with("for learner");
      return passes ? Status::Unavailable("it answered " + text::quote(cause))
                    : answer.toStatus(cause);
    }
    if ((json.contains("result") ? json["result"] : json).at("header").is_object()) {
      read(json);
      return {};
    }
  } catch (const nlohmann::json::exception&) {
    if (!answer.ok()) return answer.toStatus(answer.body);
  }
  return Status::InvalidArgument("what answers there does not speak as etcd does: " +
                                 text::quote(answer.body));
}

}  // namespace

void EtcdGateway::call(const std::string& path, const nlohmann::json& body, Read read, Done done) {
  attempt({path, body.dump(), std::move(read), std::move(done)});
}

void EtcdGateway::attempt(Call call) {
  const bool has_user = !servers_.front().user.empty();
  if (has_user && token_.empty() && !call.logged_in) return logIn(std::move(call), member_);
  HttpRequest made = request(member_, call.path, call.body);
  made.authorization = token_;
  client_.send(std::move(made), [this, call, has_user, member = member_](const Status& status,
                                                                         const HttpAnswer& answer) {
    const Status outcome = status.ok() ? readGatewayAnswer(answer, call.read) : status;
    // A token ends with time, with a restart, and with any change to the users.
    const bool expired = answer.code == kUnauthorized || says(outcome, "auth store is old") ||
                         says(outcome, "revision in header is old");
    if (has_user && expired && !call.logged_in) return logIn(call, member);
    conclude(call, member, outcome);
  });
}

void EtcdGateway::logIn(Call call, std::size_t member) {
  call.logged_in = true;
  const nlohmann::json body = {{"name", servers_.front().user},
                               {"password", servers_.front().password}};
  client_.send(
      request(member, "auth/authenticate",
              body.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)),
      [this, call, member](Status status, const HttpAnswer& answer) {
        std::string token;
        const auto read = [&token](const nlohmann::json& json) { json.at("token").get_to(token); };
        if (status.ok()) status = readGatewayAnswer(answer, read);
        if (status.ok() && (token.empty() || !std::ranges::all_of(token, text::isGraphic))) {
          status = Status::InvalidArgument("it gave a token that cannot be used");
        }
        // Its keeper may turn passwords off under an engine that is running.
        const bool open = admitted_ && says(status, "authentication is not enabled");
        if (!status.ok() && !open) return conclude(call, member, status);
        admitted_ = true;
        token_ = token;
        attempt(call);
      });
}

void EtcdGateway::conclude(Call call, std::size_t member, const Status& status) {
  if (status.ok() || status.code() == Status::Code::kInvalidArgument) return call.done(status);
  // A token holds a Raft index, and a cluster that has started afresh waits until it gets there.
  if (status.code() == Status::Code::kTimeout) token_.clear();
  call.logged_in = false;
  if (member == member_) member_ = (member + 1) % servers_.size();
  if (++call.members_tried == servers_.size()) return call.done(status);
  attempt(std::move(call));
}

HttpRequest EtcdGateway::request(std::size_t member, const std::string& path,
                                 std::string body) const {
  return {"POST", servers_[member].origin() + "/v3/" + path, std::move(body)};
}

}  // namespace moonquake::store
