#include "engine/transports/rdma/gpu_flush_queue.h"

#include <set>

#include "engine/platform/gpu/gpu_set.h"
#include "engine/transports/rdma/messages.h"

namespace moonquake::rdma {

Flusher::Flusher(Lane& lane)
    : Carrier(0), lane_(lane), next_flush_(lane.runtime().network, [this] { flush(); }) {}

void Flusher::add(Slice slice) {
  in_flight.push_back(std::move(slice));
  if (!asking_) next_flush_.schedule();
}

void Flusher::flush() {
  const std::size_t count = in_flight.size();
  std::set<int> here;
  std::set<int> there;
  for (const Slice& slice : in_flight) (slice.writes() ? there : here).insert(slice.job->flush_gpu);
  const Status reads = lane_.runtime().gpus.flush(here);
  if (there.empty()) return release(count, reads, {});
  asking_ = true;
  lane_.peer().session().call(Flush{{there.begin(), there.end()}}, lifetime_,
                              [this, count, reads](const Status& writes, Empty) {
                                asking_ = false;
                                release(count, reads, writes);
                              });
}

void Flusher::release(std::size_t count, const Status& reads, const Status& writes) {
  for (; count > 0; --count) {
    const Slice slice = std::move(in_flight.front());
    in_flight.pop_front();
    if (const Status& status = slice.writes() ? writes : reads; !status.ok()) {
      lane_.doom(*slice.job, {FailureReason::kTransport,
                              (slice.writes() ? "at the peer, " : "") + status.message()});
    }
    if (slice.job->wanted()) {
      slice.job->sliceLanded(slice.length);
    } else {
      slice.job->sliceReturned();
    }
  }
  if (!in_flight.empty()) next_flush_.schedule();
}

}  // namespace moonquake::rdma
