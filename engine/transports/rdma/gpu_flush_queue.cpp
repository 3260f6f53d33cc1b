#include "engine/transports/rdma/gpu_flush_queue.h"

#include <set>

#include "engine/platform/gpu/gpu_set.h"
#include "engine/transports/rdma/messages.h"

namespace moonquake::rdma {

GpuFlushQueue::GpuFlushQueue(PeerChannel& channel)
    : DataConnection(0),
      channel_(channel),
      next_flush_(channel.runtime().network, [this] { flush(); }) {}

void GpuFlushQueue::add(Slice slice) {
  in_flight.push_back(std::move(slice));
  if (!flush_in_flight_) next_flush_.schedule();
}

void GpuFlushQueue::flush() {
  const std::size_t count = in_flight.size();
  std::set<int> local_gpus;
  std::set<int> remote_gpus;
  for (const Slice& slice : in_flight)
    (slice.isWrite() ? remote_gpus : local_gpus).insert(slice.attempt->flush_gpu);
  const Status local_status = channel_.runtime().gpus.flushNicWrites(local_gpus);
  if (remote_gpus.empty()) return finishSlices(count, local_status, {});
  flush_in_flight_ = true;
  channel_.peer().session().call(
      GpuFlushRequest{{remote_gpus.begin(), remote_gpus.end()}}, lifetime_,
      [this, count, local_status](const Status& remote_status, EmptyMessage) {
        flush_in_flight_ = false;
        finishSlices(count, local_status, remote_status);
      });
}

void GpuFlushQueue::finishSlices(std::size_t count, const Status& local_status,
                                 const Status& remote_status) {
  for (; count > 0; --count) {
    const Slice slice = std::move(in_flight.front());
    in_flight.pop_front();
    if (const Status& status = slice.isWrite() ? remote_status : local_status; !status.ok()) {
      channel_.failAttempt(
          *slice.attempt,
          {FailureReason::kTransport, (slice.isWrite() ? "at the peer, " : "") + status.message()});
    }
    if (slice.attempt->active()) {
      slice.complete();
    } else {
      slice.attempt->onSliceReturned();
    }
  }
  if (!in_flight.empty()) next_flush_.schedule();
}

}  // namespace moonquake::rdma
