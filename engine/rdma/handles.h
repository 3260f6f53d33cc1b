// One RAII owner for each kind of verbs object.
#pragma once

#include <moonquake/verbs.h>

#include <cerrno>
#include <memory>
#include <string>

#include "engine/text/errno_text.h"
#include "engine/util/reporter.h"

namespace moonquake::rdma {

template <typename Object, int (Verbs::*destroy)(Object*)>
struct Destroyer {
  Verbs* verbs = nullptr;
  const Reporter* reporter = nullptr;

  void operator()(Object* object) const {
    if (const int error = (verbs->*destroy)(object); error != 0) {
      // EIO says that the device has been removed, and the kernel has freed its objects.
      reporter->log(error == EIO ? LogLevel::kDebug : LogLevel::kError,
                    "cannot destroy a verbs object: " + errorText(error));
    }
  }
};

template <typename Object, int (Verbs::*destroy)(Object*)>
using Handle = std::unique_ptr<Object, Destroyer<Object, destroy>>;

using Context = Handle<ibv_context, &Verbs::closeDevice>;
using Pd = Handle<ibv_pd, &Verbs::deallocPd>;
using Mr = Handle<ibv_mr, &Verbs::deregMr>;
using Cq = Handle<ibv_cq, &Verbs::destroyCq>;
using Qp = Handle<ibv_qp, &Verbs::destroyQp>;

}  // namespace moonquake::rdma
