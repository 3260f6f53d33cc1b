#pragma once

#include "engine/transports/intranode/initiator/intranode_channel.h"
#include "engine/transports/intranode/shm/shm_imported_region.h"

namespace moonquake::shm {

/// Copies what the submitter's thread did not: a little on each turn, so that a large copy delays
/// no deadline. Nothing is ever in flight between turns.
class ShmLane final : public nearby::NearbyLane {
 public:
  ShmLane(const Runtime& runtime, Peer& peer) : NearbyLane(runtime, peer, SHM) {}

 private:
  static constexpr std::uint64_t kLeastCost = 4096;

  Status open(nearby::Grant::Basis basis, const os::Descriptor& file,
              std::shared_ptr<const nearby::Grant>& grant) override {
    os::Mapping memory;
    // The owner may have died, or freed the memory, since it answered. Its grant then says so.
    if (Status status = map(basis, file, memory);
        !status.ok() && nearby::Grant(basis).standing() == nearby::Grant::Standing::kGood) {
      return status;
    }
    grant = std::make_shared<MappedGrant>(std::move(basis), std::move(memory));
    return {};
  }

  static Status map(const nearby::Grant::Basis& basis, const os::Descriptor& passed,
                    os::Mapping& memory) {
    const nearby::Terms& terms = basis.terms;
    nearby::FileRange range;
    if (!wire::decode(terms.key, range)) return Status::InvalidArgument("the loan names no file");
    os::Descriptor opened;
    if (!passed) {
      Status status = os::openSharedFile(basis.tie->owner, range.file, terms.writable, opened);
      if (!status.ok()) return status;
    }
    return os::Mapping::ofReceived(passed ? passed : opened, terms.length, terms.writable, memory,
                                   range.offset);
  }

  bool move(const std::shared_ptr<const nearby::Grant>& grant) override {
    if (!carrier_) carrier_ = std::make_unique<Carrier>(0);
    // Loading tells the observer, for which a fence should not have to wait.
    const Slice& slice = load(*carrier_, MappedGrant::kMaxCopy);
    spent_ += std::max(slice.length, kLeastCost);
    const auto& mapped = static_cast<const MappedGrant&>(*grant);
    const bool landed = mapped.whileGood([&] {
      return mapped.copy(slice.job->opcode, slice.local(), slice.remote(), slice.length);
    });
    if (landed) {
      slice.job->sliceLanded(slice.length);
      carrier_->in_flight.pop_front();
    } else {
      retire(std::move(carrier_), "the peer took its memory back");
    }
    if (spent_ < MappedGrant::kMaxCopy) return true;
    spent_ = 0;
    advanceSoon();
    return false;
  }

  void closeIf(const CarrierTest&, const std::string&) override {}

  std::unique_ptr<Carrier> carrier_;
  std::uint64_t spent_ = 0;  ///< Since it last let other work have a turn.
};

}  // namespace moonquake::shm
