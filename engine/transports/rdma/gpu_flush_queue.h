#pragma once

#include "engine/transports/common/peer_channel.h"

namespace moonquake::rdma {

/// Delays the completion of slices that a NIC has written to GPU memory until that GPU has flushed
/// the writes, because a kernel might not see them before then. A read is flushed locally, and a
/// write at the peer. One flush covers all the slices that arrived during the previous one. Belongs
/// to the network executor.
class GpuFlushQueue final : public DataConnection {
 public:
  explicit GpuFlushQueue(PeerChannel& channel);

  void add(Slice slice);

 private:
  void flush();
  void finishSlices(std::size_t count, const Status& local_status, const Status& remote_status);

  PeerChannel& channel_;
  bool flush_in_flight_ = false;
  DeferredWork next_flush_;
  LifetimeGuard lifetime_;
};

}  // namespace moonquake::rdma
