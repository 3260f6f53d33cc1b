#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "engine/net/lane.h"
#include "engine/rdma/queue_pair.h"

namespace moonquake::rdma {

/// Why an endpoint is of no more use.
struct Fault {
  std::string why;
  int completion_status = 0;
  /// If the watchdog gave up, how long it had waited. Else zero.
  Duration silence{0};
};

/// The initiator's end of an RDMA connection: the handshake, the probe, posting, and the watchdog.
/// Its first fault ends it. Belongs to the network executor.
class Endpoint final : public Carrier, private QpUser {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    virtual void onPeerNicCount(std::uint32_t count) = 0;
    virtual void onReady() = 0;
    virtual void onSliceLanded() = 0;
    /// Must destroy the endpoint.
    virtual void onFault(const Fault& fault) = 0;
  };

  struct Plan {
    std::uint32_t remote_nic = 0;  ///< Modulo the peer's number of NICs.
    bool probe_first = false;
    Duration patience{};  ///< The least that the watchdog waits, until a slice has landed.
  };

  Endpoint(Lane& lane, Nic& device, Owner& owner, const Plan& plan);

  /// Both may end in `onFault`.
  void connect();
  void postStaged();

  bool ready() const { return state_ == State::kReady; }
  std::uint32_t remoteNic() const { return plan_.remote_nic; }

  /// Whether it can take another slice now. If the CQ is why not, the lane advances when it can.
  bool hasRoom();
  /// For the slice that was just loaded.
  void stage(const Slice& slice, std::uint32_t lkey, std::uint32_t rkey);

 private:
  enum class State : std::uint8_t { kHandshaking, kProbing, kReady };

  void onHandshake(const Status& status, const Connect::Reply& reply);
  void probe();
  void stage(ibv_wr_opcode opcode, const ibv_sge& local, std::uint64_t remote, std::uint32_t rkey);
  void retryWhenRoom();
  void onCompletion(const ibv_wc& completion) override;
  void onNicFault(const std::string& why) override { owner_.onFault({why}); }

  TimePoint now() const { return lane_.runtime().env.now(); }
  Duration patience() const;
  void checkProgress();

  Lane& lane_;
  Nic& device_;
  Owner& owner_;
  Plan plan_;
  const std::uint32_t depth_;
  State state_ = State::kHandshaking;
  QueuePair qp_;
  ProbeTarget probe_target_;
  std::vector<ibv_sge> staged_buffers_;
  std::vector<ibv_send_wr> staged_;
  bool waiting_for_room_ = false;

  std::deque<TimePoint> posted_at_;  ///< For each work request that has not completed.
  TimePoint last_progress_;
  Duration latency_{0};  ///< From post to completion. Quick to rise and slow to fall.
  TimePoint watchdog_due_ = TimePoint::max();
  std::unique_ptr<Timer> watchdog_;
  Lifetime lifetime_;
};

}  // namespace moonquake::rdma
