// One RAII owner for each kind of verbs object.
#pragma once

#include <moonquake/verbs.h>

#include <cerrno>
#include <memory>
#include <string_view>
#include <type_traits>

#include "engine/transports/rdma/port_address.h"
#include "engine/util/event_reporter.h"

namespace moonquake::rdma {

constexpr std::string_view destroyingCall(const ibv_context*) { return "close_device"; }
constexpr std::string_view destroyingCall(const ibv_pd*) { return "dealloc_pd"; }
constexpr std::string_view destroyingCall(const ibv_mr*) { return "dereg_mr"; }
constexpr std::string_view destroyingCall(const ibv_cq*) { return "destroy_cq"; }
constexpr std::string_view destroyingCall(const ibv_qp*) { return "destroy_qp"; }

template <typename Object, int (Verbs::*call)(Object*)>
struct Destroyer {
  Verbs* verbs = nullptr;
  const Reporter* reporter = nullptr;

  /// After an error the object still exists, and still works.
  Status attempt(Object* object) const {
    constexpr int kAttempts = 3;
    int error = 0;
    for (int i = 0; i < kAttempts; ++i) {
      error = (verbs->*call)(object);
      if (error == 0) return {};
      if constexpr (std::is_same_v<Object, ibv_context>) {
        break;  // libibverbs frees a context whatever it returns.
      } else if (error == EIO && deviceRemoved(*verbs, object->context)) {
        return {};  // The kernel has freed its objects.
      }
    }
    return verbsError(destroyingCall(object), error);
  }

  /// The last resort, which can only log. Owners call `destroy` first.
  void operator()(Object* object) const {
    if (const Status status = attempt(object); !status.ok()) {
      reporter->log(LogLevel::kError, "a verbs object is left behind: " + status.message());
    }
  }
};

template <typename Object, int (Verbs::*call)(Object*)>
using Handle = std::unique_ptr<Object, Destroyer<Object, call>>;

using Context = Handle<ibv_context, &Verbs::closeDevice>;
using Pd = Handle<ibv_pd, &Verbs::deallocPd>;
using Mr = Handle<ibv_mr, &Verbs::deregMr>;
using Cq = Handle<ibv_cq, &Verbs::destroyCq>;
using Qp = Handle<ibv_qp, &Verbs::destroyQp>;

/// Leaves the object to the kernel, which frees it when the process ends.
template <typename Owner>
void abandon(Owner& handle) {
  [[maybe_unused]] const auto* object = handle.release();
}

/// After an error the handle still has its object, so that a later call can try again.
template <typename Owner>
Status destroy(Owner& handle) {
  Status status = handle ? handle.get_deleter().attempt(handle.get()) : Status();
  if (status.ok()) abandon(handle);
  return status;
}

}  // namespace moonquake::rdma
