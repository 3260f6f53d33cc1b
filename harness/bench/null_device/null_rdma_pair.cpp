#include "harness/bench/case_errors.h"
#include "harness/bench/null_device/null_device.h"

namespace moonquake::bench {
namespace {

Recipe onDevice(std::shared_ptr<Verbs> device) {
  Recipe recipe{.options = {.verbs = std::move(device)}};
  // Or it would come first, on one machine.
  recipe.config.set("transports/shm/enable", false);
  return recipe;
}

}  // namespace

NullRdmaPair::NullRdmaPair(const Case& what)
    : near_(onDevice(device_)),
      far_(onDevice(NullDevice::create())),
      source_(near_, what.size, false),
      destination_(far_, what.size, false) {
  SegmentID segment = 0;
  insist(near_.engine().openSegment(segment, far_.engine().getSegmentName()), "opening");
  requests_.assign(what.batch,
                   {what.op, source_.base(), segment, destination_.address(), what.size});
  // The first batches connect, fetch keys and size the queues.
  for (int i = 0; i < 8; ++i) transfer();
  batches_ = 0;
  posted_before_ = device_->bytesPosted();
}

void NullRdmaPair::transfer() {
  insist(near_.engine().transferSync(requests_), "a transfer failed");
  ++batches_;
}

std::uint64_t NullRdmaPair::finish() const {
  const std::uint64_t bytes = batches_ * requests_.size() * requests_[0].length;
  // A probe of the rail may add some.
  if (device_->bytesPosted() - posted_before_ < bytes) {
    throw Broken("some requests did not reach the RDMA device");
  }
  return bytes;
}

}  // namespace moonquake::bench
