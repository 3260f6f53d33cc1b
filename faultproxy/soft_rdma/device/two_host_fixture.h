// For tests: two hosts in virtual time, connected by a wire whose packets the test can drop, delay
// or change.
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

class TwoHostFixture {
 public:
  explicit TwoHostFixture(std::function<void(SoftRdmaOptions&, int host)> adjust = nullptr)
      : a(makeHost(0, adjust)), b(makeHost(1, adjust)) {}

  DevicePair devices() {
    return {*a, "soft0", *b, "soft0", [this](Duration time) { env->runFor(time); }};
  }

  void deliver(const SoftPacket& packet) const {
    a->receive(packet);
    b->receive(packet);
  }

  void deliverAfter(Duration delay, SoftPacket packet) const {
    env->schedule(env->now() + delay, [this, late = std::move(packet)] { deliver(late); });
  }

  /// From now on, the packets that `a` sends go to `held` and are not delivered.
  void holdRequests() {
    filter = [this](SoftPacket& packet) {
      if (packet.source != softGid(0, 0)) return true;
      held.push_back(packet);
      return false;
    };
  }

  void releaseHeld() {
    filter = nullptr;
    for (const SoftPacket& packet : std::exchange(held, {})) deliver(packet);
  }

  static constexpr Duration kLatency = 5us;

  std::shared_ptr<VirtualTimeEnv> env = std::make_shared<VirtualTimeEnv>();
  std::int64_t picoseconds_per_byte = 80;
  SoftSwitch::Filter filter;  ///< Called as a packet leaves its port.
  std::vector<SoftPacket> held;
  std::vector<std::string> misuses;
  std::shared_ptr<SoftRdma> a;
  std::shared_ptr<SoftRdma> b;

 private:
  struct FilteredWire final : SoftWire {
    explicit FilteredWire(TwoHostFixture& fixture) : hosts(fixture) {}

    TimePoint send(SoftPacket packet) override {
      const Duration busy(packet.wireBytes() * hosts.picoseconds_per_byte / 1000);
      if (!hosts.filter || hosts.filter(packet)) {
        hosts.deliverAfter(busy + kLatency, std::move(packet));
      }
      return hosts.env->now() + busy;
    }

    TwoHostFixture& hosts;
  };

  std::shared_ptr<SoftRdma> makeHost(int host,
                                     const std::function<void(SoftRdmaOptions&, int)>& adjust) {
    SoftRdmaOptions options{.gids = {softGid(host, 0), softGid(host, 1)},
                            .seed = static_cast<std::uint64_t>(host),
                            .on_misuse = [this](const auto& what) { misuses.push_back(what); }};
    if (adjust) adjust(options, host);
    return SoftRdma::create(env, std::make_shared<FilteredWire>(*this), options);
  }
};

}  // namespace moonquake::soft::testing
