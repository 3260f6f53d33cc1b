#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "engine/platform/gpu/gpu_copier.h"
#include "engine/transports/common/peer_channel.h"
#include "engine/transports/staging/bounce_buffer.h"
#include "engine/transports/staging/messages.h"

namespace moonquake::staging {

/// The initiator's end of staging. Each slice is a piece, which takes up to three steps: between a
/// GPU here and our stage; over the wire; between the peer's stage and its GPU. The step over the
/// wire is a job of the transport's own lane, with all its rails and retries. A piece has the same
/// place in both stages, and many are at different steps at once. Belongs to the network executor.
class Relay final : public Carrier {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    /// Must destroy the relay. Its pieces are worth sending again.
    virtual void onFault(const std::string& why) = 0;
  };

  Relay(Lane& lane, Owner& owner, Lane& wire, NetTransport& transport, StageStore& store);
  ~Relay() override;
  RetryStop stop() final;

  /// The most that a piece of this job could be now. It opens the stages that the job needs.
  std::uint64_t roomFor(const Job& job);
  /// For the slice that was just loaded.
  void add(const Slice& slice);
  /// Starts each step that is due, and ends the pieces that are through. May end in `onFault`.
  void advance();
  /// False if it breaks the protocol. May end in `onFault`.
  bool onNews(const StageNews& news);

 private:
  enum class Step : std::uint8_t { kHere, kWire, kThere, kThrough, kDropped };

  struct Piece {
    std::uint64_t offset = 0;  ///< In the stages.
    std::uint64_t span = 0;    ///< What it takes of them, with what was skipped before it.
    Step step = Step::kWire;
    bool started = false;  ///< That step.
    std::shared_ptr<Job> hop{};
  };

  struct FarStage {
    std::uint64_t region = 0;
    std::uint64_t base = 0;
  };

  void openFarStage();
  void endStep(std::size_t index, const Failure& failure);
  /// False if the relay has been destroyed.
  bool watchHop(std::size_t index);
  void startSteps();
  void startHop(std::size_t index);
  void copyHere(int gpu, std::vector<std::uint64_t> numbers);
  void moveThere(const MovePieces& request);
  /// A session notices silence only while a call is unanswered. So for as long as the peer owes
  /// news, it is called now and then.
  void expectNews();
  void askForSignOfLife();
  /// False if no such piece waits for the peer.
  bool endStepThere(std::uint64_t number, const Failure& failure);

  Lane& lane_;
  Owner& owner_;
  Lane& wire_;
  NetTransport& transport_;
  StageStore& store_;
  Lifetime lifetime_;
  const std::shared_ptr<const Closure> on_hop_end_;

  std::optional<Stage> near_;
  std::optional<FarStage> far_;
  std::deque<Piece> pieces_;  ///< For each slice in flight.
  std::uint64_t first_number_ = 0;
  std::uint64_t next_offset_ = 0;
  std::uint64_t bytes_taken_ = 0;
  bool news_timer_armed_ = false;
  const std::unique_ptr<Timer> news_timer_;
  GpuCopier copier_;
};

}  // namespace moonquake::staging
