#include "engine/transports/rdma/rkey_cache.h"

#include <algorithm>

namespace moonquake::rdma {
namespace {

constexpr Duration kAskAgainAfter = std::chrono::milliseconds(250);

}  // namespace

const AskKeys::Reply* KeyRing::find(std::uint64_t region) {
  const auto [place, is_new] = entries_.try_emplace(region);
  Entry& entry = place->second;
  if (is_new || (entry.ask_at && runtime_.env.now() >= *entry.ask_at)) {
    entry.ask_at.reset();
    ask(region);
  }
  return entry.keys ? &*entry.keys : nullptr;
}

void KeyRing::ask(std::uint64_t region) {
  peer_.session().call(
      AskKeys{region}, lifetime_, [this, region](const Status& status, AskKeys::Reply keys) {
        entries_.erase(region);
        if (status.ok()) {
          Entry& entry = entries_[region];
          if (std::ranges::any_of(keys.nics,
                                  [](const NicKeys& nic) { return nic.rkeys.empty(); })) {
            entry.ask_at = runtime_.env.now() + kAskAgainAfter;
          }
          entry.keys = std::move(keys);
        }
        on_answer_(region, status.ok());
      });
}

void KeyRing::forgetAnswers() {
  std::erase_if(entries_, [](const auto& entry) { return entry.second.keys.has_value(); });
}

}  // namespace moonquake::rdma
