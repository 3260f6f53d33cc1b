#include <moonquake/fault_env.h>

#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <utility>

#include "faultproxy/decorators/env/faulty_connection.h"
#include "faultproxy/decorators/env/forwarding_env.h"
#include "faultproxy/decorators/env/stream_fault_table.h"

namespace moonquake {
namespace {

/// The `Stream` that the user owns. It forwards to a `FaultyConnection`, which may outlive it.
class FaultyStream final : public Stream {
 public:
  explicit FaultyStream(FaultyConnection& connection) : connection_(connection) {}
  ~FaultyStream() override { connection_.close(); }

  void setHandler(Closure on_ready) override { connection_.setHandler(std::move(on_ready)); }
  IoResult read(std::span<const std::span<std::byte>> buffers) override {
    return connection_.read(buffers, nullptr);
  }
  IoResult readIf(std::span<const std::span<std::byte>> buffers,
                  const std::function<bool()>& allowed) override {
    return connection_.read(buffers, allowed);
  }
  IoResult write(std::span<const std::span<const std::byte>> buffers) override {
    return connection_.write(buffers);
  }

 private:
  FaultyConnection& connection_;
};

/// An executor whose accepted and connected streams are all subject to the faults in a table.
class FaultyExecutor final : public ForwardingExecutor {
 public:
  FaultyExecutor(std::shared_ptr<Env> env, std::shared_ptr<StreamFaultTable> faults,
                 std::string_view name)
      : ForwardingExecutor(std::move(env), name),
        faults_(std::move(faults)),
        subscription_(faults_->subscribe([this] { inner_->post([this] { wakeConnections(); }); })) {
  }

  ~FaultyExecutor() override {
    faults_->unsubscribe(subscription_);
    inner_->stop();
  }

  Status listen(const Address& address, Purpose purpose, AcceptHandler on_accept,
                std::unique_ptr<Listener>& listener) override {
    auto wrap = [this, purpose, on_accept = std::move(on_accept)](std::unique_ptr<Stream> stream) {
      on_accept(open(std::nullopt, purpose, std::move(stream)));
    };
    return inner_->listen(address, purpose, std::move(wrap), listener);
  }

  std::unique_ptr<Stream> connect(const Address& address, Purpose purpose) override {
    return open(address, purpose, nullptr);
  }

 private:
  std::unique_ptr<Stream> open(const std::optional<Address>& remote, Purpose purpose,
                               std::unique_ptr<Stream> accepted) {
    const std::uint64_t id = ++last_id_;
    const auto inserted = connections_.try_emplace(
        id, FaultyConnection::Dependencies{*inner_env_, *inner_, *faults_}, remote, purpose,
        std::move(accepted), [this, id] { connections_.erase(id); });
    return std::make_unique<FaultyStream>(inserted.first->second);
  }

  // The loop goes by id, not by iterator, because a handler may open or destroy any connection.
  void wakeConnections() {
    const std::uint64_t newest = last_id_;
    for (auto next = connections_.begin(); next != connections_.end() && next->first <= newest;) {
      const std::uint64_t id = next->first;
      next->second.wake();
      next = connections_.upper_bound(id);
    }
  }

  std::shared_ptr<StreamFaultTable> faults_;
  std::map<std::uint64_t, FaultyConnection> connections_;
  std::uint64_t last_id_ = 0;
  std::uint64_t subscription_;
};

// Outside a scenario, the rules see this Env as one host, the other ends of all accepted streams as
// a second, and each name that it connects to as another.
constexpr HostId kLocalHost = 0;
constexpr HostId kUnknownHost = 1;

HostId hostOf(const std::optional<Address>& remote) {
  return remote ? std::hash<std::string>()(remote->host) | HostId{1} << 63 : kUnknownHost;
}

FaultRule ruleOf(const NetworkFault& fault) {
  FaultRule rule = ruleWithEffectOf(fault);
  rule.nodes = {{kLocalHost}};
  if (fault.remote) rule.peers = {{hostOf(fault.remote), NetworkEnd::kNoNic, fault.remote->port}};
  if (fault.direction == NetworkFault::kSent) rule.direction = RuleDirection::kSent;
  if (fault.direction == NetworkFault::kReceived) rule.direction = RuleDirection::kReceived;
  if (fault.purpose) rule.only = trafficOf(*fault.purpose);
  rule.rto = fault.delay;
  rule.rto_doubles = false;
  return rule;
}

}  // namespace

FaultEnv::FaultEnv(std::shared_ptr<Env> inner, std::uint64_t seed)
    : FaultEnv(std::move(inner), std::make_shared<StreamFaultTable>(StreamFaultTable::Network{
                                     .local_host = kLocalHost,
                                     .remote_host = hostOf,
                                     .segment_bytes = kEthernetSegmentBytes,
                                     .header_bytes = 0})) {
  next_seed_ = Random(seed).next();
}

FaultEnv::FaultEnv(std::shared_ptr<Env> inner, std::shared_ptr<StreamFaultTable> faults)
    : inner_(std::move(inner)), faults_(std::move(faults)) {}

FaultEnv::FaultId FaultEnv::add(const NetworkFault& fault) {
  if (fault.effect == NetworkFault::kLoss && fault.delay == Duration(0)) {
    throw std::invalid_argument("a loss on streams needs a delay: the time of a retransmission");
  }
  FaultRule rule = ruleOf(fault);
  rule.random = Random(next_seed_++);
  return faults_->add(std::move(rule));
}

void FaultEnv::remove(FaultId id) { faults_->remove(id); }

std::uint64_t FaultEnv::hits(FaultId id) const { return faults_->hits(id); }

std::size_t FaultEnv::resetStreams(std::optional<Purpose> purpose,
                                   const std::optional<Address>& remote) {
  return faults_->resetStreams(ruleOf({.purpose = purpose, .remote = remote}));
}

std::unique_ptr<Executor> FaultEnv::makeExecutor(std::string_view name) {
  return std::make_unique<FaultyExecutor>(inner_, faults_, name);
}

}  // namespace moonquake
