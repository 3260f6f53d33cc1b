#include "faultproxy/soft_rdma/device/soft_context.h"

#include "faultproxy/decorators/verbs/async_event_element.h"
#include "faultproxy/soft_rdma/device/soft_nic.h"

namespace moonquake::soft {
namespace {

/// For a program that never reads its events. The oldest go first.
constexpr std::size_t kMaxUnreadEvents = kMaxQps;

const void* objectOf(const ibv_async_event& event) {
  const faultproxy::Subject subject = faultproxy::subjectOf(event);
  if (subject == faultproxy::Subject::kCq) return event.element.cq;
  return subject == faultproxy::Subject::kQp ? event.element.qp : nullptr;
}

}  // namespace

Context::Context(ibv_context& handle, Nic& nic) : handle_(handle), nic_(nic) {
  handle.device = nic.device();
  handle.cmd_fd = -1;
  handle.async_fd = -1;
  handle.num_comp_vectors = 1;
  nic_.contexts().push_back(this);
}

Context::~Context() { std::erase(nic_.contexts(), this); }

void Context::lose() {
  raise({.event_type = IBV_EVENT_DEVICE_FATAL});
  lost_ = true;
}

void Context::raise(const ibv_async_event& event) {
  if (lost_) return;
  if (events_.size() == kMaxUnreadEvents) events_.pop_front();
  events_.push_back(event);
  waker_.wake();
}

bool Context::takeEvent(ibv_async_event& event) {
  if (events_.empty()) return false;
  event = events_.front();
  events_.pop_front();
  return true;
}

void Context::forgetEvents(const void* object) {
  std::erase_if(events_, [&](const ibv_async_event& event) { return objectOf(event) == object; });
}

}  // namespace moonquake::soft
