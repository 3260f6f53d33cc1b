#include <moonquake/fault_env.h>

#include <map>
#include <utility>

#include "faultproxy/decorators/env/faulty_connection.h"
#include "faultproxy/decorators/env/forwarding_env.h"
#include "faultproxy/network/stream_fault_table.h"

namespace moonquake {
namespace {

class FaultyStream final : public Stream {
 public:
  explicit FaultyStream(FaultyChannel& channel) : channel_(channel) {}
  ~FaultyStream() override { channel_.close(); }

  void setHandler(Closure on_ready) override { channel_.setHandler(std::move(on_ready)); }
  IoResult read(std::span<const std::span<std::byte>> buffers) override {
    return channel_.read(buffers, nullptr);
  }
  IoResult readIf(std::span<const std::span<std::byte>> buffers,
                  const std::function<bool()>& allowed) override {
    return channel_.read(buffers, allowed);
  }
  IoResult write(std::span<const std::span<const std::byte>> buffers) override {
    return channel_.write(buffers);
  }

 private:
  FaultyChannel& channel_;
};

class FaultyExecutor final : public ForwardingExecutor {
 public:
  FaultyExecutor(std::shared_ptr<Env> env, std::shared_ptr<NetworkPolicy> policy,
                 std::string_view name)
      : ForwardingExecutor(std::move(env), name),
        policy_(std::move(policy)),
        subscription_(policy_->subscribe([this] { inner_->post([this] { wakeChannels(); }); })) {}

  ~FaultyExecutor() override {
    policy_->unsubscribe(subscription_);
    inner_->stop();
  }

  Status listen(const Address& address, Purpose purpose, AcceptHandler on_accept,
                std::unique_ptr<Listener>& listener) override {
    auto wrap = [this, purpose, on_accept = std::move(on_accept)](std::unique_ptr<Stream> stream) {
      on_accept(open({purpose, std::nullopt}, std::move(stream)));
    };
    return inner_->listen(address, purpose, std::move(wrap), listener);
  }

  std::unique_ptr<Stream> connect(const Address& address, Purpose purpose) override {
    return open({purpose, address}, nullptr);
  }

 private:
  std::unique_ptr<Stream> open(NetworkPolicy::Site site, std::unique_ptr<Stream> accepted) {
    const std::uint64_t id = ++last_id_;
    const auto made = channels_.try_emplace(
        id, FaultyChannel::Context{*inner_env_, *inner_, *policy_}, std::move(site),
        std::move(accepted), [this, id] { channels_.erase(id); });
    return std::make_unique<FaultyStream>(made.first->second);
  }

  // By id, because each handler may open and destroy any of them.
  void wakeChannels() {
    const std::uint64_t newest = last_id_;
    for (auto next = channels_.begin(); next != channels_.end() && next->first <= newest;) {
      const std::uint64_t id = next->first;
      next->second.wake();
      next = channels_.upper_bound(id);
    }
  }

  std::shared_ptr<NetworkPolicy> policy_;
  std::map<std::uint64_t, FaultyChannel> channels_;
  std::uint64_t last_id_ = 0;
  std::uint64_t subscription_;
};

}  // namespace

FaultEnv::FaultEnv(std::shared_ptr<Env> inner, std::uint64_t seed)
    : inner_(std::move(inner)), policy_(std::make_shared<NetworkPolicy>(seed)) {}

FaultEnv::FaultId FaultEnv::add(const NetworkFault& fault) { return policy_->add(fault); }

void FaultEnv::remove(FaultId id) { policy_->remove(id); }

std::uint64_t FaultEnv::hits(FaultId id) const { return policy_->hits(id); }

std::size_t FaultEnv::resetStreams(std::optional<Purpose> purpose,
                                   const std::optional<Address>& remote) {
  return policy_->reset({.purpose = purpose, .remote = remote});
}

std::unique_ptr<Executor> FaultEnv::makeExecutor(std::string_view name) {
  return std::make_unique<FaultyExecutor>(inner_, policy_, name);
}

}  // namespace moonquake
