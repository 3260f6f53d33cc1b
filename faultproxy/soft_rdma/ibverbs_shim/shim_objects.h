// What the program holds. libibverbs' header follows each handle to its context and calls through
// that, so each is a struct of the stand-in's around a handle of the Verbs'.
#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <cerrno>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>
#include <utility>

#include "faultproxy/soft_rdma/ibverbs_shim/pollable_event_queue.h"
#include "faultproxy/soft_rdma/ibverbs_shim/send_wr_builder.h"
#include "faultproxy/soft_rdma/ibverbs_shim/shim_runtime.h"

// The header's macros of these names stand in front of the functions that are defined here.
#undef ibv_query_port
#undef ibv_reg_mr
#undef ibv_reg_mr_iova

namespace moonquake::standin {

struct Object {
  Object(Context& its_owner, VerbsObject its_kind) : owner(its_owner), kind(its_kind) {}
  virtual ~Object() = default;

  Library& library() const;
  Verbs& verbs() const { return library().verbs(); }
  /// 0 if `call` may use it, or else the errno.
  int check(std::string_view call) const;
  int destroy(std::string_view call);

  /// Gives up what lies under it, or returns an errno and changes nothing.
  virtual int release() = 0;
  /// The StandIn is ending: lets go of watches and descriptors.
  virtual void abandon() {}

  Context& owner;
  const VerbsObject kind;
  std::atomic<bool> destroyed = false;
};

struct Context final : Object, verbs_context {
  Context(Library& library, ibv_device& device, ibv_context& its_inner);

  /// Null for a context of the real library's.
  static Context* of(ibv_context* handle);

  /// Takes the object as one of its own. `inner` is the handle by which events name it, if any do.
  template <typename Child>
  Child* adopt(std::unique_ptr<Child> child, const void* inner_handle = nullptr) {
    return static_cast<Child*>(&enter(std::move(child), inner_handle));
  }
  /// After this no event names the object, and none that does is in the program's hands.
  void silence(Object& child, const void* inner_handle);
  /// Moves the device's events into `events`.
  void fetchEvents();

  int release() override;
  void abandon() override;

  Library& its_library;
  ibv_context* inner;
  EventQueue events;
  std::unique_ptr<Watch> watch;

 private:
  friend struct Object;

  Object& enter(std::unique_ptr<Object> child, const void* inner_handle);
  void leave(Object& child);
  void destroyChildren();

  std::mutex mutex_;
  bool closed_ = false;
  std::map<const Object*, std::unique_ptr<Object>> children_;
  std::map<const void*, Object*> named_;
};

inline Library& Object::library() const { return owner.its_library; }

struct Pd final : Object, ibv_pd {
  Pd(Context& its_owner, ibv_pd& its_inner);
  int release() override { return verbs().deallocPd(inner); }

  ibv_pd* inner;
};

struct Mr final : Object, ibv_mr {
  Mr(Pd& its_pd, ibv_mr& its_inner);
  int release() override { return verbs().deregMr(inner); }

  ibv_mr* inner;
};

struct Srq final : Object, ibv_srq {
  Srq(Pd& its_pd, ibv_srq& its_inner, const ibv_srq_init_attr& init);
  int release() override;

  ibv_srq* inner;
  ibv_srq_attr limits;
};

struct Ah final : Object, ibv_ah {
  explicit Ah(Pd& its_pd)
      : Object(its_pd.owner, VerbsObject::kAh), ibv_ah{its_pd.context, &its_pd} {}
  int release() override { return 0; }
};

struct Channel final : Object, ibv_comp_channel {
  explicit Channel(Context& its_owner);
  int release() override;
  void abandon() override { events.close(); }

  EventQueue events;
};

struct Cq final : Object, ibv_cq_ex {
  Cq(Context& its_owner, ibv_cq& its_inner);
  ibv_cq* plain() { return ibv_cq_ex_to_cq(this); }
  int release() override;
  void abandon() override { watch.reset(); }

  ibv_cq* inner;
  std::unique_ptr<Watch> watch;
  std::atomic<int> qps = 0;
  /// Held from `ibv_start_poll` to `ibv_end_poll`, for the completion that is being read.
  std::mutex reading;
  ibv_wc current{};
};

struct Qp final : Object, ibv_qp_ex {
  Qp(Pd& its_pd, ibv_qp& its_inner, const ibv_qp_init_attr& init);
  int release() override;

  ibv_qp* inner;
  /// Only if it was made for the extended posting calls.
  std::unique_ptr<WorkBuilder> builder;
};

// From a handle to its object, or to null if it is the real library's.
template <typename Ours, typename Handle>
Ours* oursOrNull(Handle* handle, ibv_context* context) {
  return Context::of(context) != nullptr ? static_cast<Ours*>(handle) : nullptr;
}
inline Context* ours(ibv_context* context) { return Context::of(context); }
inline Pd* ours(ibv_pd* pd) { return oursOrNull<Pd>(pd, pd->context); }
inline Mr* ours(ibv_mr* mr) { return oursOrNull<Mr>(mr, mr->context); }
inline Srq* ours(ibv_srq* srq) { return oursOrNull<Srq>(srq, srq->context); }
inline Ah* ours(ibv_ah* ah) { return oursOrNull<Ah>(ah, ah->context); }
inline Channel* ours(ibv_comp_channel* channel) {
  return oursOrNull<Channel>(channel, channel->context);
}
inline Cq* ours(ibv_cq* cq) {
  return oursOrNull<Cq>(reinterpret_cast<ibv_cq_ex*>(cq), cq->context);
}
inline Qp* ours(ibv_qp* qp) {
  return oursOrNull<Qp>(reinterpret_cast<ibv_qp_ex*>(qp), qp->context);
}

// libibverbs' three ways to fail. Each sets errno.
inline std::nullptr_t nullWith(int error) {
  errno = error;
  return nullptr;
}
inline int errorNumber(int error) {
  if (error != 0) errno = error;
  return error;
}
inline int minusOneIf(int error) { return errorNumber(error) != 0 ? -1 : 0; }

/// Names it in the log, and gives the errno of a device that lacks it.
inline int lacking(const Object& object, std::string_view what) {
  object.library().lacks(what);
  return errorNumber(EOPNOTSUPP);
}

// Each fills in its part of a new context's table of calls.
void offerQueries(verbs_context& calls);
void offerCompletions(verbs_context& calls);
void offerQueuePairs(verbs_context& calls);
void offerSharedQueues(verbs_context& calls);
void offerRefusals(verbs_context& calls);

/// Only the stand-in's contexts have it.
int pollCompletions(ibv_cq* handle, int most, ibv_wc* completions);

}  // namespace moonquake::standin
