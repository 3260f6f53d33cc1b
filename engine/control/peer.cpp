#include "engine/control/peer.h"

#include <fmt/core.h>

#include <cerrno>

#include "engine/control/segment_name.h"

namespace moonquake {

using namespace std::chrono_literals;

namespace {

// A target that keeps closing the session must not be dialled without end.
constexpr int kMostDeathChecksPerSecond = 8;

}  // namespace

Peer::Peer(const Runtime& runtime, std::string name, Address address, std::uint64_t& errand_numbers,
           NameService* names)
    : runtime_(runtime),
      names_(names),
      ref_(std::make_shared<PeerRef>()),
      dial_spacing_(1ms, 32ms),
      dial_timer_(runtime.network.makeTimer([this] { onDialDue(); })),
      errands_(runtime, errand_numbers) {
  ref_->name = std::move(name);
  ref_->address = std::move(address);
  ref_->peer = this;
}

void Peer::describe(TimePoint deadline, DescribeCallback done) {
  errands_.describe(deadline, std::move(done));
  needSession();
}

void Peer::notify(const Identity& bound, Notification notification, TimePoint deadline,
                  NotifyCallback done) {
  errands_.notify(bound, std::move(notification), deadline, std::move(done));
  needSession();
  runtime_.reporter.emit({.type = EventType::kNotificationSent, .peer = name()});
}

void Peer::checksum(const Identity& bound, const Checksum& request, TimePoint deadline,
                    ChecksumCallback done) {
  errands_.checksum(bound, request, deadline, std::move(done));
  needSession();
}

void Peer::watchFootprint() {
  if (!std::exchange(watches_footprint_, true) && open_) askForFootprint();
}

void Peer::onClosedByPeer() {
  // A call that it left unread would turn the orderly close of the session into a reset.
  if (open_ && watches_footprint_) {
    session_->holdCalls(std::min<Duration>(20ms, runtime_.settings.control_timeout / 4));
  }
}

void Peer::askForFootprint() {
  ref_->footprints.setIncarnation(identity_.incarnation, runtime_.env.now());
  const auto heard = [this](const Status& status, const WatchFootprint::Reply& reply) {
    ref_->footprints.current().add(reply.ranges);
    ref_->footprints.setComplete(status.ok());
  };
  session_->call(WatchFootprint{}, lifetime_, heard);
}

bool Peer::mayCheckForDeath(int error) {
  if (open_) {
    // A reset or a silence may have cost news that the peer had sent.
    checks_death_ = error == EPIPE && watches_footprint_ && ref_->footprints.complete();
  } else if (error != EPIPE && error != ECONNRESET) {
    // Those two come from the listener of a process that is still exiting.
    checks_death_ = false;
  }
  if (!checks_death_) return false;
  if (runtime_.env.now() >= death_checks_since_ + 1s) {
    death_checks_since_ = runtime_.env.now();
    death_checks_ = 0;
  }
  return ++death_checks_ <= kMostDeathChecksPerSecond;
}

void Peer::onProcessGone() {
  if (std::exchange(checks_death_, false)) ref_->footprints.setComplete(true);
  death_checks_ = 0;
}

void Peer::suggestAddress(const Address& address) {
  if (open_ || sameAddress(address, ref_->address)) return;
  ref_->address = address;
  closeSession("it has another address");
}

void Peer::moveTo(const Address& address) {
  if (sameAddress(address, ref_->address)) return;
  ref_->address = address;
  redial("it has another address");
}

void Peer::needSession() {
  if (session_) return;
  if (runtime_.env.now() < next_dial_ || nameless()) return dial_timer_->arm(next_dial_);
  dial();
}

void Peer::onDialDue() {
  if (!nameless()) return redialIfNeeded();
  // A greeting would close the session that the name's holder has with this peer.
  errands_.onDial();
  turnedAway({FailureReason::kDenied, names_->whyNameless()});
}

void Peer::redialIfNeeded() {
  bool needed = !errands_.empty() || checks_death_;
  forEachLink([&needed](const PeerLink& link) { needed = needed || link.hasWaitingWork(); });
  if (needed) needSession();
}

void Peer::dial() {
  next_dial_ = runtime_.env.now() + dial_spacing_.wait();
  dial_spacing_.grow();
  errands_.onDial();
  Session::Owner& owner = *this;
  session_ = std::make_unique<Session>(runtime_, ref_->address, owner);
  const Hello hello{{}, runtime_.name, runtime_.incarnation, name()};
  session_->call(hello, lifetime_, [this](const Status& status, const Hello::Reply& reply) {
    onGreeted(status, reply);
  });
}

void Peer::onGreeted(const Status& status, const Hello::Reply& reply) {
  if (!status.ok()) return turnedAway({FailureReason::kDenied, status.message()});
  if (reply.identity.incarnation != identity_.incarnation) onProcessGone();
  checks_death_ = false;
  if (reply.name != name()) {
    if (names_ != nullptr) names_->seek(name());
    const std::string what = reply.name.empty() ? "has lost its name" : "is called " + reply.name;
    return turnedAway({FailureReason::kPeerDown,
                       fmt::format("the engine at {} {}", segmentName(ref_->address), what)},
                      {reply.identity, {}, reply.name});
  }
  open_ = true;
  ref_->may_send = true;
  identity_ = reply.identity;
  token_ = reply.token;
  clock_ = {};
  dial_spacing_.reset();
  runtime_.reporter.emit({.type = EventType::kSessionOpened, .peer = name()});
  if (watches_footprint_) askForFootprint();
  errands_.onSessionOpened(*session_, identity_);
  announceChange();
}

void Peer::announceChange() {
  forEachLink([](PeerLink& link) { link.onPeerChanged(); });
}

bool Peer::onNotice(const Frame& frame) {
  if (!open_) return false;
  if (frame.type == ConnectionClosed::kType) {
    ConnectionClosed notice;
    if (!wire::decode(frame.body, notice)) return false;
    forEachLink([&notice](PeerLink& link) { link.onConnectionClosed(notice); });
    return true;
  }
  if (frame.type == FootprintGrew::kType) {
    FootprintGrew notice;
    if (!wire::decode(frame.body, notice)) return false;
    ref_->footprints.current().add(notice.ranges);
    return true;
  }
  if (frame.type != RegionRevoked::kType) {
    bool understood = false;
    forEachLink([&](PeerLink& link) { understood = link.onNotice(frame) || understood; });
    return understood;
  }
  RegionRevoked notice;
  if (!wire::decode(frame.body, notice)) return false;
  forEachLink([&notice](PeerLink& link) { link.onRegionRevoked(notice.region); });
  return true;
}

void Peer::onSessionBroken(int error, const std::string& why) {
  if (names_ != nullptr) names_->seek(name());
  if (error == EKEYREJECTED) return turnedAway({FailureReason::kDenied, why});
  const std::string address = segmentName(ref_->address);
  if (error == ECONNREFUSED) {
    onProcessGone();
    // A refusal costs little, and each new task waits for the next dial to learn its fate.
    next_dial_ = std::min(next_dial_, runtime_.env.now() + 2ms);
    return turnedAway({FailureReason::kPeerDown, "nothing listens at " + address});
  }
  if (error == EPROTO) {
    runtime_.reporter.emit({.type = EventType::kMessageRejected, .peer = name(), .detail = why});
    if (!open_) {
      return turnedAway({FailureReason::kPeerDown, address + " is no Moonquake engine: " + why});
    }
  }
  const bool checks_death = mayCheckForDeath(error);
  closeSession(why);
  checks_death_ = checks_death;
  redialIfNeeded();
}

void Peer::redial(const std::string& why) {
  closeSession(why);
  redialIfNeeded();
}

void Peer::turnedAway(const Failure& failure, const Description& redirect) {
  closeSession(failure.detail);
  forEachLink([&failure](PeerLink& link) { link.failWaiting(failure); });
  errands_.onTurnedAway(failure, redirect);
  redialIfNeeded();
}

void Peer::closeSession(const std::string& why) {
  ref_->may_send = false;
  errands_.onSessionClosed(why);
  session_.reset();
  fences_owed_ = 0;
  checks_death_ = false;
  if (!std::exchange(open_, false)) return;
  if (watches_footprint_) ref_->footprints.setComplete(false);
  runtime_.reporter.emit({.type = EventType::kSessionClosed, .peer = name(), .detail = why});
  forEachLink([](PeerLink& link) { link.onSessionClosed(); });
}

void Peer::closeConnection(std::uint64_t id, TransportType transport, bool had_writes) {
  if (!open_) return;
  if (!had_writes)
    return session_->call(CloseConnection{id}, lifetime_, [](const Status&, Empty) {});

  ++fences_owed_;
  ref_->may_send = false;
  session_->call(CloseConnection{id}, lifetime_, [this, transport](const Status& status, Empty) {
    if (!status.ok()) return redial("a fence was refused: " + status.message());
    runtime_.reporter.emit(
        {.type = EventType::kFenceConfirmed, .peer = name(), .transport = transport});
    if (--fences_owed_ > 0) return;
    ref_->may_send = true;
    forEachLink([](PeerLink& link) { link.onFencesConfirmed(); });
  });
  runtime_.reporter.emit({.type = EventType::kFenceSent, .peer = name(), .transport = transport});
}

void Peer::setPathDown(TransportType transport, bool down) {
  const TransportMask before = ref_->paths_down;
  const TransportMask after = down ? before | maskOf(transport) : before & ~maskOf(transport);
  if (after == before) return;
  ref_->paths_down = after;
  announceChange();
}

void Peer::shutDown() {
  const Failure failure = shutDownFailure();
  closeSession(failure.detail);
  forEachLink([&failure](PeerLink& link) { link.failWaiting(failure); });
  errands_.failAll(failure);
}

}  // namespace moonquake
