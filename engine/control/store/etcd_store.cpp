// The key hangs on a lease, and only the lease is renewed: each write would add a revision, and an
// etcd that nobody compacts stops when those have filled its quota.
#include "engine/control/store/etcd_store.h"

#include <nlohmann/json.hpp>

#include "engine/control/store/encoding.h"
#include "engine/control/store/etcd_client.h"

namespace moonquake::store {
namespace {

// The gateway writes 64-bit numbers as strings, and leaves out whatever is zero, false or empty.
using Json = nlohmann::json;

class EtcdStore final : public Store {
 public:
  EtcdStore(const Context& context, const std::vector<Server>& servers)
      : ttl_(std::chrono::ceil<std::chrono::seconds>(context.settings.store.ttl)),
        gateway_(context, servers) {}

  std::string title() const override {
    std::string members;
    for (const Server& server : gateway_.servers()) members += "," + server.authority;
    return "the etcd store at " + members.substr(1);
  }

  void get(const std::string& key, OnValue done) override {
    const auto value = std::make_shared<Value>();
    const auto read = [value](const Json& answer) {
      if (!answer.contains("kvs")) return;
      const std::string text = answer["kvs"].at(0).value("value", "");
      *value = fromBase64(text).value_or(text);
    };
    gateway_.call("kv/range", {{"key", toBase64(key)}}, read,
                  [value, done](const Status& status) { done(status, *value); });
  }

  void put(const std::string& key, const Value& seen, const std::string& value,
           OnWritten done) override {
    const auto write_unless = [=, this](const Status& status, bool renewed) {
      if (!status.ok() || (renewed && seen == value)) return done(status, status.ok());
      write(key, seen, value, done);
    };
    if (lease_.empty()) return grant(write_unless);
    const auto alive = std::make_shared<bool>();
    const auto read = [alive](const Json& answer) {
      const std::string left = answer.at("result").value("TTL", "0");
      *alive = left != "0" && !left.starts_with('-');
    };
    gateway_.call("lease/keepalive", {{"ID", lease_}}, read, [=, this](const Status& status) {
      if (status.ok() && !*alive) return grant(write_unless);
      write_unless(status, true);
    });
  }

  // A successor's value hangs on another lease, and stays.
  void remove(const std::string& /*key*/, const std::string& /*value*/, Closure done) override {
    gateway_.call(
        "lease/revoke", {{"ID", lease_.empty() ? "0" : lease_}}, [](const Json&) {},
        [done](const Status&) { done(); });
  }

 private:
  void grant(const std::function<void(const Status&, bool renewed)>& then) {
    gateway_.call(
        "lease/grant", {{"TTL", ttl_.count()}},
        [this](const Json& answer) { answer.at("ID").get_to(lease_); },
        [then](const Status& status) { then(status, false); });
  }

  void write(const std::string& key, const Value& seen, const std::string& value,
             const OnWritten& done) {
    Json unchanged = seen ? Json{{"target", "VALUE"}, {"value", toBase64(*seen)}}
                          : Json{{"target", "CREATE"}, {"create_revision", 0}};
    unchanged["key"] = toBase64(key);
    Json change;
    change["request_put"] = {{"key", toBase64(key)}, {"value", toBase64(value)}, {"lease", lease_}};
    const auto written = std::make_shared<bool>();
    gateway_.call(
        "kv/txn", {{"compare", Json::array({unchanged})}, {"success", Json::array({change})}},
        [written](const Json& answer) { *written = answer.value("succeeded", false); },
        [written, done](const Status& status) { done(status, *written); });
  }

  const std::chrono::seconds ttl_;
  std::string lease_;
  EtcdGateway gateway_;
};

}  // namespace

std::unique_ptr<Store> makeEtcdStore(const Context& context, const std::vector<Server>& servers) {
  return std::make_unique<EtcdStore>(context, servers);
}

}  // namespace moonquake::store
