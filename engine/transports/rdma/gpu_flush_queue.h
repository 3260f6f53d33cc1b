#pragma once

#include "engine/transports/common/peer_channel.h"

namespace moonquake::rdma {

/// Holds back slices that a NIC has written to a GPU, until that GPU has flushed them: a read's
/// here, and a write's at the peer. Before then, a kernel might not see them. One flush serves all
/// that have gathered during the one before. Belongs to the network executor.
class Flusher final : public Carrier {
 public:
  explicit Flusher(Lane& lane);

  void add(Slice slice);

 private:
  void flush();
  void release(std::size_t count, const Status& reads, const Status& writes);

  Lane& lane_;
  bool asking_ = false;
  Deferred next_flush_;
  Lifetime lifetime_;
};

}  // namespace moonquake::rdma
