#include "engine/core/peer_fencer.h"

#include <algorithm>
#include <utility>

#include "engine/control/segment_name.h"

namespace moonquake {

void Fencer::fence(const std::string& name, StatusCallback done) {
  if (closed_) return done(shutDownFailure().toStatus());
  // A name in a store has no aliases. A name with no session may be known only from an earlier
  // process, whose successor spells it otherwise.
  Address address;
  const bool may_be_alias = !control_.directory && !control_.reception.hasSession(name) &&
                            parseSegmentName(name, address).ok();
  std::vector<std::string> known;
  if (may_be_alias) known = control_.reception.admissions().names();
  if (known.empty()) return fenceFound(name, {}, {}, std::move(done));

  const std::uint64_t id = ++searches_begun_;
  searches_.emplace(id, Search{std::move(done)}).first->second.search =
      std::make_unique<AliasSearch>(
          control_.runtime, address, known,
          [this, id, name](const Status& status, std::vector<std::string> found) {
            fenceFound(name, std::move(found), status, std::move(searches_.at(id).done));
            searches_.erase(id);
          });
}

bool Fencer::isInitiator(const std::string& name) const {
  return control_.reception.hasSession(name) || control_.reception.admissions().knows(name);
}

void Fencer::fenceFound(const std::string& name, std::vector<std::string> found,
                        const Status& search_status, StatusCallback done) {
  if (std::ranges::count(found, name) == 0) found.push_back(name);
  std::erase_if(found, [this](const std::string& each) { return !isInitiator(each); });
  // An alias may cease to resolve when its engine dies, and the user may have to fence it again.
  if (found.empty()) found = control_.reception.admissions().names(name);

  Status status = isInitiator(name) ? Status() : search_status;
  if (status.ok() && found.empty()) {
    status = Status::NotFound(
        "no peer of that name has opened this engine's segment; give its getSegmentName()");
  }
  // A transport of the user's may have initiators that the control plane does not know.
  if (found.empty()) found.push_back(name);

  const auto transports = transports_.all();
  const StatusCallback fenced =
      waits_.afterAll(found.size() * (transports.size() + 2) + 1,
                      [name, done = std::move(done)](const Status& outcome) {
                        done(outcome.withContext("cannot fence " + name));
                      });
  fenced(status);
  for (const std::string& initiator : found) {
    fenced(control_.reception.fence(initiator, name));
    for (const auto& transport : transports) {
      transport->fencePeer(initiator, [fenced] { fenced({}); });
    }
    control_.lender.guests().awaitDeparture(initiator, fenced);
  }
}

void Fencer::close() {
  closed_ = true;
  for (const auto& [id, search] : std::exchange(searches_, {})) {
    search.done(shutDownFailure().toStatus());
  }
}

}  // namespace moonquake
