// For tests: two hosts in virtual time, joined by a wire that the test can meddle with.
#pragma once

#include <moonquake/internal/soft_wire.h>
#include <moonquake/soft_rdma.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "faultproxy/soft_rdma/conformance/conformance_case.h"
#include "faultproxy/soft_rdma/conformance/virtual_time_env.h"

namespace moonquake::soft::testing {

class Bench {
 public:
  explicit Bench(std::function<void(SoftRdmaOptions&, int host)> adjust = nullptr)
      : a(makeHost(0, adjust)), b(makeHost(1, adjust)) {}

  Devices devices() {
    return {*a, "soft0", *b, "soft0", [this](Duration time) { env->runFor(time); }};
  }

  void deliver(const SoftPacket& packet) const {
    a->receive(packet);
    b->receive(packet);
  }

  void deliverAfter(Duration delay, SoftPacket packet) const {
    env->schedule(env->now() + delay, [this, late = std::move(packet)] { deliver(late); });
  }

  /// From now on what `a` sends is kept in `held`.
  void holdRequests() {
    filter = [this](SoftPacket& packet) {
      if (packet.source != softGid(0, 0)) return true;
      held.push_back(packet);
      return false;
    };
  }

  void release() {
    filter = nullptr;
    for (const SoftPacket& packet : std::exchange(held, {})) deliver(packet);
  }

  static constexpr Duration kLatency = 5us;

  std::shared_ptr<VirtualEnv> env = std::make_shared<VirtualEnv>();
  std::int64_t picoseconds_per_byte = 80;
  SoftSwitch::Filter filter;  ///< Called as a packet leaves its port.
  std::vector<SoftPacket> held;
  std::vector<std::string> misuses;
  std::shared_ptr<SoftRdma> a;
  std::shared_ptr<SoftRdma> b;

 private:
  struct Wire final : SoftWire {
    explicit Wire(Bench& owner) : bench(owner) {}

    TimePoint send(SoftPacket packet) override {
      const Duration busy(packet.wireBytes() * bench.picoseconds_per_byte / 1000);
      if (!bench.filter || bench.filter(packet)) {
        bench.deliverAfter(busy + kLatency, std::move(packet));
      }
      return bench.env->now() + busy;
    }

    Bench& bench;
  };

  std::shared_ptr<SoftRdma> makeHost(int host,
                                     const std::function<void(SoftRdmaOptions&, int)>& adjust) {
    SoftRdmaOptions options{.gids = {softGid(host, 0), softGid(host, 1)},
                            .seed = static_cast<std::uint64_t>(host),
                            .on_misuse = [this](const auto& what) { misuses.push_back(what); }};
    if (adjust) adjust(options, host);
    return SoftRdma::create(env, std::make_shared<Wire>(*this), options);
  }
};

}  // namespace moonquake::soft::testing
