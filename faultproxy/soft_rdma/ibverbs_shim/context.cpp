// An open device: the objects that were made on it, and its asynchronous events.
#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "faultproxy/decorators/verbs/async_event_element.h"
#include "faultproxy/soft_rdma/ibverbs_shim/real_libibverbs.h"
#include "faultproxy/soft_rdma/ibverbs_shim/shim_objects.h"

namespace moonquake::standin {

using faultproxy::Subject;
using faultproxy::subjectOf;

int Object::check(std::string_view call) const {
  if (const int error = library().state()) return error;
  if (!destroyed.load(std::memory_order_relaxed)) return 0;
  library().misuse(fmt::format("{} was given an object that is destroyed", call));
  return EINVAL;
}

int Object::destroy(std::string_view call) {
  if (const int error = check(call)) return errorNumber(error);
  if (const int error = release()) return errorNumber(error);
  destroyed = true;
  library().count(kind, -1);
  if (this != &owner) owner.leave(*this);
  return 0;
}

Context::Context(Library& library, ibv_device& device, ibv_context& its_inner)
    : Object(*this, VerbsObject::kContext),
      verbs_context{},
      its_library(library),
      inner(&its_inner) {
  sz = sizeof(verbs_context);
  context.device = &device;
  context.cmd_fd = -1;
  context.num_comp_vectors = std::max(1, inner->num_comp_vectors);
  context.abi_compat = __VERBS_ABI_IS_EXTENDED;
  offerQueries(*this);
  offerCompletions(*this);
  offerQueuePairs(*this);
  offerSharedQueues(*this);
  offerRefusals(*this);
}

Context* Context::of(ibv_context* handle) {
  if (handle == nullptr || handle->ops.poll_cq != pollCompletions) return nullptr;
  return static_cast<Context*>(verbs_get_ctx(handle));
}

Object& Context::enter(std::unique_ptr<Object> child, const void* inner_handle) {
  Object& entered = *child;
  library().count(entered.kind, 1);
  const std::lock_guard lock(mutex_);
  children_.emplace(&entered, std::move(child));
  if (inner_handle != nullptr) named_[inner_handle] = &entered;
  return entered;
}

void Context::leave(Object& child) {
  child.destroyed = true;
  const std::lock_guard lock(mutex_);
  library().retire(std::move(children_.extract(&child).mapped()));
}

void Context::silence(Object& child, const void* inner_handle) {
  {
    const std::lock_guard lock(mutex_);
    // The Verbs may have given that handle to a newer object by now.
    const auto name = named_.find(inner_handle);
    if (name != named_.end() && name->second == &child) named_.erase(name);
  }
  events.forget(child);
}

void Context::fetchEvents() {
  const std::lock_guard lock(mutex_);
  while (!closed_) {
    EventQueue::Entry entry;
    entry.error = verbs().getAsyncEvent(inner, &entry.event);
    if (entry.error == EAGAIN) return;
    if (entry.error != 0) return events.push(entry);

    auto& element = entry.event.element;
    const Subject subject = subjectOf(entry.event);
    if (subject != Subject::kOther) {
      const auto name = named_.find(element.qp);  // Or whichever pointer lies there.
      if (name == named_.end()) continue;
      entry.about = name->second;
    }
    if (subject == Subject::kQp) element.qp = &static_cast<Qp*>(entry.about)->qp_base;
    if (subject == Subject::kCq) element.cq = static_cast<Cq*>(entry.about)->plain();
    if (subject == Subject::kSrq) element.srq = static_cast<Srq*>(entry.about);
    events.push(entry);
  }
}

/// As the kernel does. The manual page asks the program to have done it.
void Context::destroyChildren() {
  std::map<VerbsObject, std::vector<Object*>> left;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [key, child] : children_) left[child->kind].push_back(child.get());
  }
  std::string counts;
  for (const auto& [its_kind, objects] : left) {
    counts += (counts.empty() ? "" : ", ") + countOf(objects.size(), its_kind);
    for (Object* object : objects) {
      if (object->release() == 0) leave(*object);
    }
  }
  if (!counts.empty() && !library().counts())
    library().misuse("ibv_close_device of a context that still had " + counts);
}

int Context::release() {
  destroyChildren();
  library().runOnExecutor([this] { watch.reset(); });
  const std::lock_guard lock(mutex_);
  if (const int error = verbs().closeDevice(inner)) return error;
  closed_ = true;
  events.close();
  return 0;
}

void Context::abandon() {
  for (const auto& [key, child] : children_) child->abandon();
  watch.reset();
  events.close();
}

extern "C" int ibv_close_device(ibv_context* handle) {
  Context* context = ours(handle);
  if (context == nullptr) return MOONQUAKE_REAL(ibv_close_device)(handle);
  return minusOneIf(context->destroy(__func__));
}

extern "C" int ibv_get_async_event(ibv_context* handle, ibv_async_event* event) {
  Context* context = ours(handle);
  if (context == nullptr) return MOONQUAKE_REAL(ibv_get_async_event)(handle, event);
  if (const int error = context->check(__func__)) return minusOneIf(error);
  // An event is there by the time that its completions are, though the executor may not have run.
  if (context->events.empty()) context->fetchEvents();
  if (context->events.empty() && context->events.blocks()) context->library().awaitsEvent();

  EventQueue::Entry entry;
  const int error = context->events.take(entry);
  if (error == 0) *event = entry.event;
  // The events behind a failure are still with the device.
  if (entry.error != 0) context->library().executor().post([context] { context->fetchEvents(); });
  return minusOneIf(error);
}

extern "C" void ibv_ack_async_event(ibv_async_event* event) {
  Object* about = nullptr;
  if (subjectOf(*event) == Subject::kQp) about = ours(event->element.qp);
  if (subjectOf(*event) == Subject::kCq) about = ours(event->element.cq);
  if (subjectOf(*event) == Subject::kSrq) about = ours(event->element.srq);
  if (about == nullptr) return MOONQUAKE_REAL(ibv_ack_async_event)(event);
  if (about->library().state() == 0) about->owner.events.acknowledge(*about, 1);
}

}  // namespace moonquake::standin
