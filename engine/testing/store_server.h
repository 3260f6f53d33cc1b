// A real metadata store on loopback, which a test can kill, freeze and restart.
#pragma once

#include <arpa/inet.h>
#include <fmt/core.h>
#include <unistd.h>

#include <future>

#include "engine/control/store/http_client.h"
#include "engine/control/store/metadata_store.h"
#include "engine/testing/engine_fixture.h"
#include "engine/util/child_process.h"
#include "engine/util/file_descriptor.h"

namespace moonquake::test {

/// A port that refuses connections, and that the kernel gives to no other program. A server can
/// still listen on it.
class ReservedPort {
 public:
  ReservedPort() : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    const int on = 1;
    setsockopt(socket_.fd(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    socklen_t size = sizeof address;
    EXPECT_EQ(bind(socket_.fd(), reinterpret_cast<const sockaddr*>(&address), size), 0);
    getsockname(socket_.fd(), reinterpret_cast<sockaddr*>(&address), &size);
    number_ = ntohs(address.sin_port);
  }

  /// From now on, connections to the port succeed, but get no reply.
  void acceptWithoutReplying() const { EXPECT_EQ(listen(socket_.fd(), SOMAXCONN), 0); }
  std::uint16_t number() const { return number_; }
  std::string address() const { return fmt::format("127.0.0.1:{}", number_); }

 private:
  FileDescriptor socket_;
  std::uint16_t number_ = 0;
};

class StoreServer {
 public:
  /// `type` is a `metadata_type`.
  explicit StoreServer(std::string type) : type_(std::move(type)) {
    EXPECT_NE(mkdtemp(folder_.data()), nullptr);
    executor_->start();
  }
  ~StoreServer() {
    kill();
    spawn("rm -r \"$PWD\"").wait();
  }

  bool installed() const {
    return type_ == "http" ||
           spawn(type_ == "etcd" ? "etcd --version" : "redis-server -v").wait() == 0;
  }

  /// Starts the server with no data, whatever it held before.
  void start() {
    const std::string url = "http://" + port_.address();
    const std::string peer_url = "http://" + peer_port_.address();
    const std::map<std::string, std::string> commands = {
        {"etcd", fmt::format("rm -rf data; exec etcd --data-dir data --listen-client-urls {0} "
                             "--advertise-client-urls {0} --listen-peer-urls {1} "
                             "--initial-advertise-peer-urls {1} --initial-cluster default={1} "
                             "--heartbeat-interval 10 --election-timeout 100 --unsafe-no-fsync "
                             "--bcrypt-cost 4",
                             url, peer_url)},
        {"redis",
         fmt::format("exec redis-server --bind 127.0.0.1 --port {} --save ''", port_.number())},
        {"http", fmt::format("exec \"$0\" {}", port_.number())}};
    server_ = spawn(commands.at(type_));
    store::OptionalValue ignored;
    EXPECT_TRUE(eventually([&] {
      sleepBriefly();
      return get("up", ignored).ok();
    }));
  }

  void kill() { server_.kill(); }
  void freeze() const { server_.freeze(); }
  void thaw() const { server_.thaw(); }

  std::string address() const { return port_.address(); }
  SettingsMap settings() const {
    return {{"metadata_type", type_},
            {"metadata_servers", type_ + "://" + address() + (type_ == "http" ? "/metadata" : "")}};
  }

  Status get(const std::string& key, store::OptionalValue& value) {
    return withClient<std::unique_ptr<store::MetadataStore>>(
        "1s", makeStore, [&](auto& client, auto done) {
          client->get(key, [&value, done](const Status& status, const store::OptionalValue& found) {
            value = found;
            done(status);
          });
        });
  }

  /// Writes a value once and never renews it, like an engine that dies straight afterwards.
  Status put(const std::string& key, const std::string& value, const std::string& ttl = "1h") {
    return withClient<std::unique_ptr<store::MetadataStore>>(
        ttl, makeStore, [&](auto& client, auto done) {
          client->get(key, [&, done](const Status&, const store::OptionalValue& seen) {
            client->put(key, seen, value, [done](const Status& status, bool written) {
              done(status.ok() && !written ? Status::Unavailable("it changed") : status);
            });
          });
        });
  }

  /// Writes arbitrary bytes, which need not be JSON.
  Status putRaw(const std::string& key, const std::string& value) {
    if (type_ != "http") return put(key, value);
    std::string ignored;
    return httpRequest("PUT", "/metadata?key=" + store::percentEncoded(key), value, ignored);
  }

  Status httpRequest(const std::string& method, const std::string& path, const std::string& body,
                     std::string& text) {
    const auto make = [](const store::StoreContext& context) {
      return std::make_unique<store::HttpClient>(context);
    };
    return withClient<std::unique_ptr<store::HttpClient>>("1s", make, [&](auto& client, auto done) {
      client->send({method, "http://" + address() + path, body},
                   [&text, done](const Status& status, const store::HttpResponse& response) {
                     text = response.body;
                     done(status.ok() ? response.toStatus(text) : status);
                   });
    });
  }

  /// Creates a client with `make`, runs `use` with it on an executor, and waits for its callback.
  template <typename Client>
  Status withClient(const std::string& ttl,
                    const std::function<Client(const store::StoreContext&)>& make,
                    const std::function<void(Client&, StatusCallback)>& use) {
    moonquake::EngineSettings parsed;
    EXPECT_OK(parseSettings(
        *makeConfig({{"metadata_ttl", ttl}, {"control_timeout", "20s"}}, settings()), parsed));
    Client client;
    const auto result = std::make_shared<std::promise<Status>>();
    std::future<Status> outcome = result->get_future();
    executor_->post([&, result] {
      client = make({*Env::system(), *executor_, parsed});
      use(client, [&, result](const Status& status) {
        executor_->post([&client, result, status] {
          client = nullptr;
          result->set_value(status);
        });
      });
    });
    return outcome.get();
  }

 private:
  static std::unique_ptr<store::MetadataStore> makeStore(const store::StoreContext& context) {
    std::unique_ptr<store::MetadataStore> made;
    EXPECT_OK(store::makeStore(context, made));
    return made;
  }

  /// The child's PATH includes the servers that ci/stores has
  /// fetched.
  ChildProcess spawn(const std::string& script) const {
    const std::string full_script =
        "cd \"$1\" || exit; exec >>log 2>&1 </dev/null\n"
        "PATH=$PATH:${XDG_CACHE_HOME:-$HOME/.cache}/moonquake/stores\n" +
        script;
    return ChildProcess::exec("/bin/bash",
                              {"bash", "-c", full_script, MOONQUAKE_HTTP_STORE, folder_});
  }

  const std::string type_;
  const ReservedPort port_;
  const ReservedPort peer_port_;
  std::string folder_ = testing::TempDir() + "moonquake-store-XXXXXX";
  ChildProcess server_;
  const std::unique_ptr<Executor> executor_ = Env::system()->makeExecutor("test client");
};

}  // namespace moonquake::test
