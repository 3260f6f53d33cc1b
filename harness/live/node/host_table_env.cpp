#include "harness/live/node/host_table_env.h"

#include <utility>

#include "harness/run/node_setup.h"

namespace moonquake::live {
namespace {

/// As in DNS, a name may end in a dot.
std::string siteName(const std::string& host) {
  return host.ends_with('.') ? host.substr(0, host.size() - 1) : host;
}

}  // namespace

class SiteEnv::SiteListener final : public Listener {
 public:
  SiteListener(SiteEnv& env, std::unique_ptr<Listener> inner, Door door)
      : env_(env), inner_(std::move(inner)), door_(std::move(door)) {
    if (door_.address.port == 0) door_.address.port = inner_->port();
    const Lock lock(env_.mutex_);
    env_.doors_.insert(&door_);
  }
  ~SiteListener() override {
    const Lock lock(env_.mutex_);
    env_.doors_.erase(&door_);
  }

  std::uint16_t port() const override { return door_.address.port; }
  std::string boundHost() const override { return inner_->boundHost(); }

 private:
  SiteEnv& env_;
  std::unique_ptr<Listener> inner_;
  Door door_;
};

class SiteEnv::SiteExecutor final : public ForwardingExecutor {
 public:
  SiteExecutor(SiteEnv& env, std::shared_ptr<Env> inner, std::string_view name)
      : ForwardingExecutor(std::move(inner), name), env_(env) {}
  ~SiteExecutor() override {
    inner_->stop();
    const Lock lock(env_.mutex_);
    env_.running_.erase(inner_.get());
  }

  void start() override {
    inner_->start();
    const Lock lock(env_.mutex_);
    env_.running_.insert(inner_.get());
  }

  Status listen(const Address& address, Purpose purpose, AcceptHandler on_accept,
                std::unique_ptr<Listener>& listener) override {
    std::unique_ptr<Listener> inner;
    Status status = inner_->listen(env_.resolve(address), purpose, std::move(on_accept), inner);
    if (!status.ok()) return status;
    listener = std::make_unique<SiteListener>(env_, std::move(inner), Door{address, purpose});
    return {};
  }

  std::unique_ptr<Stream> connect(const Address& address, Purpose purpose) override {
    return inner_->connect(env_.resolve(address), purpose);
  }

  // Sites may share an address and differ only in their ports, so each stands for itself. The
  // system's resolver is never asked about a node's name.
  std::unique_ptr<Watch> lookUpHost(const std::string& host, HostHandler on_done) override {
    struct Lookup final : Watch {
      std::unique_ptr<Timer> timer;
    };
    auto lookup = std::make_unique<Lookup>();
    lookup->timer = makeTimer([host, on_done = std::move(on_done)] { on_done({siteName(host)}); });
    lookup->timer->arm(env_.now());
    return lookup;
  }

 private:
  SiteEnv& env_;
};

SiteEnv::SiteEnv(const std::vector<Site>& sites, Log log)
    : ForwardingEnv(Env::system()), log_(std::move(log)) {
  for (const Site& site : sites) sites_.emplace(site.name, site);
}

void SiteEnv::catchUp(Closure done) {
  // An executor that has stopped drops its closure, which counts as its turn.
  const std::shared_ptr<void> token(nullptr, [done = std::move(done)](void*) { done(); });
  const Lock lock(mutex_);
  for (Executor* executor : running_) executor->post([token] {});
}

std::vector<SiteEnv::Door> SiteEnv::doors() const {
  const Lock lock(mutex_);
  std::vector<Door> doors;
  doors.reserve(doors_.size());
  for (const Door* door : doors_) doors.push_back(*door);
  return doors;
}

std::unique_ptr<Executor> SiteEnv::makeExecutor(std::string_view name) {
  return std::make_unique<SiteExecutor>(*this, inner_, name);
}

Address SiteEnv::resolve(const Address& address) const {
  const Site& site = sites_.at(siteName(address.host));
  return {site.address, address.port == harness::kControlPort ? site.control_port : address.port};
}

}  // namespace moonquake::live
