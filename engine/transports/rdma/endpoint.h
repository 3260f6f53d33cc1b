#pragma once

#include <array>
#include <memory>
#include <vector>

#include "engine/transports/common/peer_channel.h"
#include "engine/transports/rdma/qp_watchdog.h"
#include "engine/transports/rdma/queue_pair.h"
#include "engine/transports/rdma/rate_estimator.h"
#include "engine/util/backoff.h"

namespace moonquake::rdma {

/// Why an endpoint is of no more use.
struct Fault {
  std::string why;
  int completion_status = 0;
  /// If the watchdog gave up, the patience that it had. Else zero.
  Duration silence{0};
};

/// The initiator's end of an RDMA connection: the handshake, the probe, posting, and the watchdog.
/// Its first fault ends it. Belongs to the network executor.
class Endpoint final : public Carrier, private QpUser {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    virtual void onPeerNics(const PeerNics& nics) = 0;
    virtual void onReady() = 0;
    /// May destroy the endpoint.
    virtual void onSliceLanded() = 0;
    /// Whether another rail to the peer has overtaken this one. If none has, the idle ones are
    /// probed.
    virtual bool overtaken() = 0;
    /// Must destroy the endpoint.
    virtual void onFault(const Fault& fault) = 0;
  };

  struct Plan {
    std::uint32_t remote_nic = 0;  ///< Modulo the peer's number of NICs.
    bool probe_first = false;
    std::uint32_t other_peers = 0;  ///< That this engine has.
    Duration patience{};            ///< The least that the watchdog waits, until it has a measure.
    Duration slice_patience{};      ///< Likewise, until a slice has landed: a probe may be smaller.
  };

  Endpoint(Lane& lane, Nic& device, Owner& owner, const Plan& plan);

  /// Both may end in `onFault`.
  void connect();
  void postStaged();

  RetryStop stop() override { return qp_.close(); }

  bool ready() const { return state_ == State::kReady; }
  std::uint32_t remoteNic() const { return plan_.remote_nic; }
  const Pace& pace() const { return pace_; }
  const Watchdog& watchdog() const { return watchdog_; }
  /// Soon, if it is idle, for a measure of the path as it is now.
  void sound();
  /// It was too slow to be given work, so only a probe can show that this has changed. One goes
  /// with the next `postStaged`, if it is due; until it is back, the endpoint is not ready.
  void passOver() { passed_over_ = true; }

  /// Whether it can take another slice now. If the CQ is why not, the lane advances when it can.
  bool hasRoom();
  /// With room: the most bytes to load at once. They go as a train of work requests, of which only
  /// the last is signalled.
  std::uint64_t longestTrain() const;
  /// For the slice that was just loaded.
  void stage(const Slice& slice, std::uint32_t lkey, std::uint32_t rkey, TimePoint now);

 private:
  enum class State : std::uint8_t { kHandshaking, kProbing, kReady };

  void onHandshake(const Status& status, const Connect::Reply& reply);
  void probe();
  void post();
  /// In parts of at most `transports/rdma/slice_size`.
  void stage(ibv_wr_opcode opcode, ibv_sge local, std::uint64_t remote, std::uint32_t rkey);
  std::uint32_t requestsFor(std::uint64_t bytes) const {
    return static_cast<std::uint32_t>((bytes + slice_bytes_ - 1) / slice_bytes_);
  }
  CompletionQueue::Need need() const {
    if (state_ == State::kProbing) return CompletionQueue::kProbe;
    return in_flight.empty() ? CompletionQueue::kFirst : CompletionQueue::kMore;
  }
  void retryWhenRoom();
  void onCompletion(const ibv_wc& completion) override;
  void onNicFault(const std::string& why) override { owner_.onFault({why}); }

  TimePoint now() const { return lane_.runtime().env.now(); }
  void watchUntil(TimePoint due);
  void checkProgress();

  Lane& lane_;
  Nic& device_;
  Owner& owner_;
  Plan plan_;
  const std::uint32_t depth_;
  const std::uint32_t slice_bytes_;
  State state_ = State::kHandshaking;
  QueuePair qp_;
  ProbeTarget probe_target_;
  std::vector<ibv_sge> staged_buffers_;
  std::vector<ibv_send_wr> staged_;
  std::size_t staged_trains_ = 0;
  std::array<bool, 3> waiting_for_room_{};  ///< By need.
  Pace pace_;
  bool passed_over_ = false;
  bool sounding_due_ = false;
  Backoff probe_spacing_;

  TimePoint handshake_sent_at_;
  Watchdog watchdog_;
  TimePoint check_due_ = TimePoint::max();
  std::unique_ptr<Timer> check_timer_;
  Lifetime lifetime_;
};

}  // namespace moonquake::rdma
