#pragma once

#include <array>
#include <memory>
#include <string>

#include "engine/control/client_session.h"
#include "engine/control/retried_calls.h"
#include "engine/control/target_clock.h"
#include "engine/control/task_route.h"
#include "engine/util/backoff.h"

namespace moonquake {

/// One transport's share of a peer: its waiting work and its data connections.
class PeerLink {
 public:
  virtual ~PeerLink() = default;

  virtual bool hasWaitingWork() const = 0;
  /// A session has opened, or some transport's path has gone down or come up.
  virtual void onPeerChanged() = 0;
  virtual void onFencesConfirmed() = 0;
  /// Drop every data connection. They owe no fence, since the next session's greeting is one.
  virtual void onSessionClosed() = 0;
  /// Ends the waiting work. There is no session.
  virtual void failWaiting(const Failure& failure) = 0;
  virtual void onConnectionClosed(const ConnectionClosed& notice) = 0;
  virtual void onRegionRevoked(std::uint64_t region) = 0;
  /// Any other message that answers no call. False if it is not of this link's kind, or malformed.
  virtual bool onNotice(const Frame&) { return false; }
};

/// What a peer needs of the metadata store, if there is one.
class NameService {
 public:
  virtual ~NameService() = default;
  /// Why this engine may not call anyone under its name, or "".
  virtual const std::string& whyNameless() const = 0;
  /// The peer is not answering where it was. If it turns out to be elsewhere, it is moved.
  virtual void seek(const std::string& name) = 0;
};

/// Another engine, as its initiator sees it. It keeps a session while there is work, and holds back
/// all sending while a fence is owed. Belongs to the network executor.
class Peer final : private Session::Owner {
 public:
  /// `names` may be null.
  Peer(const Runtime& runtime, std::string name, Address address, std::uint64_t& errand_numbers,
       NameService* names);

  const std::shared_ptr<PeerRef>& ref() const { return ref_; }
  const std::string& name() const { return ref_->name; }
  /// Whether nothing outside refers to it, and it has nothing left to do.
  bool unused() const { return ref_.use_count() == 1 && errands_.empty(); }

  void describe(TimePoint deadline, DescribeCallback done);
  void notify(const Identity& bound, Notification notification, TimePoint deadline,
              NotifyCallback done);
  void checksum(const Identity& bound, const Checksum& request, TimePoint deadline,
                ChecksumCallback done);
  /// Keeps the `footprints` of its `ref` current, from now on and in every session.
  void watchFootprint();
  /// The peer has closed a data connection unannounced, as a process does that is exiting.
  void onClosedByPeer();

  /// Where it is dialled from now on, unless a session is open.
  void suggestAddress(const Address& address);
  /// The store has its name at this address, so whatever answers at another is no longer it.
  void moveTo(const Address& address);
  /// Dials, unless a session is open or on its way.
  void needSession();
  /// Ends the session, which is known to be of no more use, and dials if there is work.
  void redial(const std::string& why);
  bool hasSession() const { return open_; }
  /// These three need a session.
  Session& session() { return *session_; }
  const Identity& identity() const { return identity_; }
  std::uint64_t token() const { return token_; }
  /// Of the engine at the other end of the session.
  TargetClock& clock() { return clock_; }

  /// Whether data may be sent: nothing that we abandoned earlier can still land on top of it.
  bool maySend() const { return open_ && fences_owed_ == 0; }
  std::uint64_t newConnectionId() { return ++connections_made_; }
  /// Has the target close a connection that we have closed. If writes were in flight on it, nothing
  /// more is sent until the target has confirmed.
  void closeConnection(std::uint64_t id, TransportType transport, bool had_writes);

  void setPathDown(TransportType transport, bool down);

  std::unique_ptr<PeerLink>& link(TransportType transport) { return links_.at(transport); }
  /// One that sends through that transport's `link`. It hears of things later, and is destroyed
  /// sooner.
  std::unique_ptr<PeerLink>& relay(TransportType transport) {
    return links_.at(kTransportTypeCount + transport);
  }
  /// What the same-host transports share. It outlives their links.
  std::unique_ptr<PeerLink>& neighbourLink() { return neighbour_link_; }
  void announceChange();
  /// Ends the session and all the work.
  void shutDown();

 private:
  void dial();
  void askForFootprint();
  /// For a session that has just broken with that error.
  bool mayCheckForDeath(int error);
  void onProcessGone();
  void onGreeted(const Status& status, const Hello::Reply& reply);
  bool onNotice(const Frame& frame) override;
  void onSessionBroken(int error, const std::string& why) override;
  void closeSession(const std::string& why);
  void turnedAway(const Failure& failure, const Description& redirect = {});
  bool nameless() const { return names_ != nullptr && !names_->whyNameless().empty(); }
  void onDialDue();
  void redialIfNeeded();

  template <typename Visit>
  void forEachLink(Visit visit) {
    if (neighbour_link_) visit(*neighbour_link_);
    for (const auto& link : links_) {
      if (link) visit(*link);
    }
  }

  const Runtime& runtime_;
  NameService* const names_;
  const std::shared_ptr<PeerRef> ref_;
  std::unique_ptr<Session> session_;
  bool open_ = false;
  bool watches_footprint_ = false;
  /// The target closed the session in order, so its footprint is complete if it has died. It is
  /// dialled at once to find that out, or else to watch it again.
  bool checks_death_ = false;
  int death_checks_ = 0;
  TimePoint death_checks_since_{};
  Identity identity_;
  std::uint64_t token_ = 0;
  TargetClock clock_;
  std::uint64_t fences_owed_ = 0;
  std::uint64_t connections_made_ = 0;
  Backoff dial_spacing_;
  TimePoint next_dial_{};
  std::unique_ptr<Timer> dial_timer_;
  Errands errands_;
  std::unique_ptr<PeerLink> neighbour_link_;
  std::array<std::unique_ptr<PeerLink>, 2 * kTransportTypeCount> links_;
  Lifetime lifetime_;
};

}  // namespace moonquake
