#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "engine/control/store/http_client.h"
#include "engine/control/store/server_url.h"

namespace moonquake::store {

/// Calls to an etcd cluster's JSON gateway. It logs in if a user is given, and moves on to the next
/// member when one fails. Callbacks and errors are as a Store's.
class EtcdGateway {
 public:
  /// Takes what it needs from the answer, and may throw what nlohmann::json does.
  using Read = std::function<void(const nlohmann::json& answer)>;
  using Done = std::function<void(const Status&)>;

  EtcdGateway(const Context& context, std::vector<Server> servers)
      : servers_(std::move(servers)), client_(context) {}

  const std::vector<Server>& servers() const { return servers_; }
  /// `path` is such as "kv/range".
  void call(const std::string& path, const nlohmann::json& body, Read read, Done done);

 private:
  struct Call {
    std::string path;
    std::string body;
    Read read;
    Done done;
    std::size_t members_tried = 0;
    bool logged_in = false;  ///< For this very call.
  };

  void attempt(Call call);
  void logIn(Call call, std::size_t member);
  void conclude(Call call, std::size_t member, const Status& status);
  HttpRequest request(std::size_t member, const std::string& path, std::string body) const;

  const std::vector<Server> servers_;
  std::size_t member_ = 0;
  std::string token_;
  bool admitted_ = false;  ///< Whether the password has ever been taken.
  HttpClient client_;
};

}  // namespace moonquake::store
