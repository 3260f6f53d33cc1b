#pragma once

#include "engine/transports/intranode/initiator/intranode_channel.h"
#include "engine/transports/intranode/shm/shm_imported_region.h"

namespace moonquake::shm {

/// Transfers to the mapped memory of one peer, for the requests that were not completed on the
/// submitter's thread. It copies a bounded amount on each turn, so that a large copy delays no
/// deadline. Nothing is in flight between turns.
class ShmChannel final : public intranode::IntranodeChannel {
 public:
  ShmChannel(const EngineRuntime& runtime, Peer& peer) : IntranodeChannel(runtime, peer, SHM) {}

  /// A transport is up or down as a whole, so this must agree with the ring's channel.
  PathForecast forecast(TimePoint now) const override {
    const PathForecast own = IntranodeChannel::forecast(now);
    const auto& ring = peer().stagingState(SHM);
    return own.down || !ring ? own : static_cast<const PeerChannel&>(*ring).forecast(now);
  }

 private:
  static constexpr std::uint64_t kMinSliceCost = 4096;

  Status makeImportedRegion(intranode::ImportedRegion::Params params, const FileDescriptor& file,
                            std::shared_ptr<const intranode::ImportedRegion>& imported) override {
    os::MemoryMapping memory;
    // The owner may have died or freed the memory since it replied. That is no error here, because
    // the region's validity then reports it.
    if (Status status = mapRegion(params, file, memory);
        !status.ok() && intranode::ImportedRegion(params).validity() ==
                            intranode::ImportedRegion::Validity::kValid) {
      return status;
    }
    imported = std::make_shared<ShmImportedRegion>(std::move(params), std::move(memory));
    return {};
  }

  static Status mapRegion(const intranode::ImportedRegion::Params& params,
                          const FileDescriptor& passed, os::MemoryMapping& memory) {
    const intranode::ExportInfo& info = params.info;
    intranode::SharedFileRange range;
    if (!wire::decode(info.key, range))
      return Status::InvalidArgument("the exported region names no file");
    FileDescriptor opened;
    if (!passed) {
      Status status =
          os::openSharedFile(params.attachment->owner_pid, range.file, info.writable, opened);
      if (!status.ok()) return status;
    }
    return os::MemoryMapping::mapReceived(passed ? passed : opened, info.length, info.writable,
                                          memory, range.offset);
  }

  bool copyNextSlice(const std::shared_ptr<const intranode::ImportedRegion>& imported) override {
    if (!connection_) connection_ = std::make_unique<DataConnection>(0);
    // `takeSlice` calls the observer, so it comes before the copy begins: a fence should not have
    // to wait for the observer.
    const Slice& slice = takeSlice(*connection_, ShmImportedRegion::kMaxCopyBytes);
    bytes_this_turn_ += std::max(slice.length, kMinSliceCost);
    const auto& mapped = static_cast<const ShmImportedRegion&>(*imported);
    const bool copied = mapped.whileValid([&] {
      return mapped.copy(slice.attempt->opcode, slice.local(), slice.remote(), slice.length);
    });
    if (copied) {
      slice.complete();
      connection_->in_flight.pop_front();
    } else {
      closeAndRequeue(std::move(connection_), "the peer unregistered its memory");
    }
    if (bytes_this_turn_ < ShmImportedRegion::kMaxCopyBytes) return true;
    bytes_this_turn_ = 0;
    scheduleAdvance();
    return false;
  }

  void closeIf(const ConnectionPredicate&, const std::string&) override {}

  std::unique_ptr<DataConnection> connection_;
  /// The cost of the slices since it last yielded to other work.
  std::uint64_t bytes_this_turn_ = 0;
};

}  // namespace moonquake::shm
