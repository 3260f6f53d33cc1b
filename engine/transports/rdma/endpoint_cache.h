#pragma once

#include <list>
#include <memory>

#include "engine/control/engine_runtime.h"

namespace moonquake::rdma {

/// Keeps an initiator's endpoints within `max_endpoints`. It closes only those that are idle, least
/// recently used first. When none is and work is waiting, peers take turns: an endpoint that has
/// had its turn is given no more, and closes when it has finished. One that does not even connect
/// in its turn is closed, and such rails get only every other place. Belongs to the network
/// executor.
class EndpointCache {
 public:
  /// Holds at most one endpoint.
  class Tenant {
   public:
    virtual ~Tenant() = default;
    /// Whether it should be given no more work, so that it can be closed.
    bool leaving() const { return leaving_; }

   private:
    friend EndpointCache;

    /// Whether its peer has work and no endpoint that could take it.
    virtual bool starving() const = 0;
    /// Whether closing it would cost no work, given `leaving`.
    virtual bool idle() const = 0;
    /// When it became able to take work; the end of time if it is not.
    virtual TimePoint readySince() const = 0;
    /// Whether it has had its turn, and has not connected.
    virtual bool overdue(TimePoint now) const = 0;
    /// Whether its last endpoint failed.
    virtual bool suspect() const = 0;
    /// If it is `contested`, it must prove its path before it takes work, which would keep it in.
    virtual void moveIn(bool contested) = 0;
    /// It need not leave after all.
    virtual void stay() = 0;
    /// Must call `remove`.
    virtual void moveOut() = 0;
    /// Likewise, for one that is overdue.
    virtual void throwOut() = 0;

    std::list<Tenant*>* list_ = nullptr;
    std::list<Tenant*>::iterator place_;
    TimePoint used_at_{};
    TimePoint asking_since_ = TimePoint::max();  ///< Without starving, and in vain.
    bool leaving_ = false;
  };

  static constexpr Duration kAskEvery = std::chrono::milliseconds(50);

  explicit EndpointCache(const Runtime& runtime);

  /// Calls `moveIn` if there is a place. Else a starving tenant is given one in its turn, and any
  /// other must ask again, within `kAskEvery`.
  void ask(Tenant& tenant);
  /// Gives up its place, or its wait for one.
  void remove(Tenant& tenant);
  void onUsed(Tenant& tenant, TimePoint now);
  /// An endpoint has finished all its work.
  void onDrained();

 private:
  static void move(Tenant& tenant, std::list<Tenant*>* to);
  bool mayTakePlace(Tenant& tenant);
  bool makeRoom(Duration idle_for);
  bool removeUnconnected(TimePoint now);
  void admit(Tenant& tenant);
  Tenant& nextWaiter();
  void serveWaiters();

  const Runtime& runtime_;
  std::list<Tenant*> tenants_;  ///< Least recently used first.
  std::list<Tenant*> waiters_;
  bool suspects_turn_ = false;
  /// Of the tenant that has been asking longest, and when it last did.
  TimePoint longest_asking_ = TimePoint::max();
  TimePoint last_asked_{};
  std::unique_ptr<Timer> timer_;
};

}  // namespace moonquake::rdma
