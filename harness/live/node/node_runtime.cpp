#include "harness/live/node/node_runtime.h"

#include <algorithm>
#include <utility>

#include "harness/live/node/remote_faults.h"
#include "harness/run/node_setup.h"

namespace moonquake::live {

Rig::Rig(const Boot& boot, Uplink& uplink, const Inheritance& inheritance)
    : boot_(boot),
      uplink_(uplink),
      inheritance_(inheritance),
      device_memory_(
          boot.gpu,
          [this](const std::string& what) { uplink_.tell<&NodeListener::misused>(what); }),
      site_(std::make_shared<SiteEnv>(boot.sites,
                                      [this](LogLevel level, std::string_view line) {
                                        if (!boot_.logs) return;
                                        uplink_.tell<&NodeListener::logged>(level, line);
                                      })),
      fabric_(joinFabric()),
      network_(boot, site_, fabric_),
      env_(census_.wrap(network_.env())),
      verbs_questions_(std::make_shared<VerbsQuestions>(uplink)),
      verbs_(std::make_shared<FaultVerbs>(makeVerbs(), verbs_questions_)),
      proxy_executor_(env_->makeExecutor("fault proxy")) {
  for (int number = 0; isKnown(TransportType{number}); ++number) {
    const TransportType type{number};
    transport_questions_[type] = std::make_shared<TransportQuestions>(uplink, type);
  }
  proxy_executor_->start();
}

std::shared_ptr<SoftFabric> Rig::joinFabric() {
  const int nics = boot_.sites[boot_.node].nics;
  if (nics == 0 || !boot_.real_devices.empty()) return nullptr;
  SoftRdmaOptions options = harness::deviceOptions(boot_.soft_device);
  for (int nic = 0; nic < nics; ++nic) options.gids.push_back(softGid(boot_.node, nic));
  options.seed = boot_.seed;
  options.on_misuse = [this](const std::string& what) {
    uplink_.tell<&NodeListener::misused>(what);
  };
  return SoftFabric::join(site_, boot_.fabric, std::move(options));
}

std::shared_ptr<Verbs> Rig::makeVerbs() {
  if (fabric_) return census_.wrap(device(), device()->deviceNames());
  const auto names = boot_.real_devices.begin();
  return census_.wrap(Verbs::system(), {names, names + boot_.sites[boot_.node].nics});
}

EngineOptions Rig::engineOptions() {
  EngineOptions options{.env = env_, .verbs = verbs_, .cuda = device_memory_.cuda()};
  options.observer = [this](const Event& event) {
    // No fault strikes until a call has returned, so there is no use in holding one.
    if (std::ranges::count(boot_.held_events, event.type) > 0 && !env_->mayBlock()) {
      uplink_.tellAndHold<&NodeListener::emitted>(event, event.peer, event.detail);
    } else {
      uplink_.tell<&NodeListener::emitted>(event, event.peer, event.detail);
    }
  };
  options.wrap_transport = [this](TransportType type, std::shared_ptr<Transport> inner) {
    if (inheritance_.wrap_transport) inner = inheritance_.wrap_transport(std::move(inner));
    return harness::behindProxy(std::move(inner), transport_questions_.at(type), *env_,
                                *proxy_executor_);
  };
  return options;
}

void Rig::setHooked(Hooked hooked) {
  for (const auto& [type, questions] : transport_questions_) {
    questions->setAsking((hooked.transports & maskOf(type)) != 0);
  }
  verbs_questions_->setAsking(hooked.verbs);
}

std::size_t Rig::tearDownQps(QpTeardown how) {
  return verbs_->tearDownQps(
      how, [this](const VerbsSite& site) { return uplink_.ask<&NodeListener::choosesQp>(site); });
}

void Rig::memoryFreed(std::span<const std::byte> memory) {
  if (fabric_) device()->memoryFreed(memory.data(), memory.size());
}

void Rig::catchUp() {
  site_->catchUp([this] { uplink_.tell<&NodeListener::caughtUp>(); });
}

harness::Holdings Rig::count() const {
  harness::Holdings holdings = harness::holdingsOf(verbs_->counts(), census_);
  const harness::Footprint now = harness::footprint();
  holdings.heap_bytes = now.heap_bytes - std::min(now.heap_bytes, inherited_heap_);
  holdings.open_files = now.open_files;
  return holdings;
}

harness::Holdings Rig::countLeft() {
  proxy_executor_.reset();
  if (const std::string left = device_memory_.leftovers(); !left.empty())
    uplink_.tell<&NodeListener::misused>(left);
  return count();
}

}  // namespace moonquake::live
