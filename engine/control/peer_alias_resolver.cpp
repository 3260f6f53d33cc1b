#include "engine/control/peer_alias_resolver.h"

#include <algorithm>
#include <utility>

#include "engine/control/segment_name.h"
#include "engine/util/host_name.h"

namespace moonquake {

PeerAliasResolver::PeerAliasResolver(const EngineRuntime& runtime, Address alias,
                                     const std::vector<std::string>& names, DoneCallback done)
    : runtime_(runtime),
      alias_(std::move(alias)),
      done_(std::move(done)),
      timer_(runtime.network.makeTimer([this] { compareAddresses(); })) {
  for (const std::string& name : names) {
    Address address;
    if (!parseSegmentName(name, address).ok() || address.port != alias_.port) continue;
    candidates_.emplace(name, address.host);
    if (address.host == alias_.host) continue;
    lookUp(alias_.host);
    lookUp(address.host);
  }
  const Duration timeout = lookups_pending_ > 0 ? runtime.settings.control_timeout : Duration(0);
  timer_->arm(runtime.env.now() + timeout);
}

void PeerAliasResolver::lookUp(const std::string& name) {
  const auto [entry, is_new] = hosts_.try_emplace(name);
  if (!is_new) return;
  ResolvedHost& host = entry->second;
  if (const auto address = canonicalAddress(name)) {
    host.addresses.insert(*address);
    return;
  }
  host.lookup = runtime_.network.lookUpHost(name, [this, &host](const auto& addresses) {
    for (const std::string& address : addresses) {
      host.addresses.insert(canonicalAddress(address).value_or(address));
    }
    if (--lookups_pending_ == 0) timer_->arm(runtime_.env.now());
  });
  if (host.lookup) ++lookups_pending_;
}

void PeerAliasResolver::compareAddresses() {
  const std::set<std::string>& alias_addresses = hosts_[alias_.host].addresses;
  const auto is_alias_address = [&alias_addresses](const std::string& address) {
    return alias_addresses.contains(address);
  };
  std::vector<std::string> found;
  for (const auto& [name, host] : candidates_) {
    if (host == alias_.host || std::ranges::any_of(hosts_.at(host).addresses, is_alias_address)) {
      found.push_back(name);
    }
  }
  if (lookups_pending_ > 0) {
    return finish(Status::Timeout("the resolver did not answer"), std::move(found));
  }
  if (!found.empty()) return finish({}, std::move(found));
  probe_ = std::make_unique<PeerProbe>(
      runtime_, alias_, 0, [this](PeerProbe::Liveness, const std::string&) {
        const std::string& name = probe_->name();
        finish({}, name.empty() ? std::vector<std::string>() : std::vector{name});
      });
}

void PeerAliasResolver::finish(const Status& status, std::vector<std::string> found) {
  hosts_.clear();
  std::exchange(done_, nullptr)(status, std::move(found));
}

}  // namespace moonquake
