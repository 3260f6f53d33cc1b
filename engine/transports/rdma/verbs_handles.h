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

constexpr std::string_view destroyCallName(const ibv_context*) { return "close_device"; }
constexpr std::string_view destroyCallName(const ibv_pd*) { return "dealloc_pd"; }
constexpr std::string_view destroyCallName(const ibv_mr*) { return "dereg_mr"; }
constexpr std::string_view destroyCallName(const ibv_cq*) { return "destroy_cq"; }
constexpr std::string_view destroyCallName(const ibv_qp*) { return "destroy_qp"; }

template <typename Object, int (Verbs::*call)(Object*)>
struct VerbsDeleter {
  Verbs* verbs = nullptr;
  const EventReporter* reporter = nullptr;

  /// Destroys the object. After an error it still exists and still works.
  Status tryDestroy(Object* object) const {
    constexpr int kMaxTries = 3;
    int error = 0;
    for (int i = 0; i < kMaxTries; ++i) {
      error = (verbs->*call)(object);
      if (error == 0) return {};
      if constexpr (std::is_same_v<Object, ibv_context>) {
        break;  // libibverbs frees a context whatever it returns.
      } else if (error == EIO && deviceRemoved(*verbs, object->context)) {
        return {};  // The device is gone, and the kernel has freed its objects.
      }
    }
    return verbsError(destroyCallName(object), error);
  }

  /// This is the last resort, which can only log a failure. Owners call `destroy` first.
  void operator()(Object* object) const {
    if (const Status status = tryDestroy(object); !status.ok()) {
      reporter->log(LogLevel::kError, "a verbs object is leaked: " + status.message());
    }
  }
};

template <typename Object, int (Verbs::*call)(Object*)>
using VerbsHandle = std::unique_ptr<Object, VerbsDeleter<Object, call>>;

using ContextHandle = VerbsHandle<ibv_context, &Verbs::closeDevice>;
using PdHandle = VerbsHandle<ibv_pd, &Verbs::deallocPd>;
using MrHandle = VerbsHandle<ibv_mr, &Verbs::deregMr>;
using CqHandle = VerbsHandle<ibv_cq, &Verbs::destroyCq>;
using QpHandle = VerbsHandle<ibv_qp, &Verbs::destroyQp>;

/// Leaves the object to the kernel, which frees it when the process ends.
template <typename HandleType>
void leakHandle(HandleType& handle) {
  [[maybe_unused]] const auto* object = handle.release();
}

/// Destroys the handle's object. After an error the handle keeps it, so that a later call can try
/// again.
template <typename HandleType>
Status destroy(HandleType& handle) {
  Status status = handle ? handle.get_deleter().tryDestroy(handle.get()) : Status();
  if (status.ok()) leakHandle(handle);
  return status;
}

}  // namespace moonquake::rdma
