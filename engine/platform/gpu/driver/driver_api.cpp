#include "engine/platform/gpu/driver/driver_api.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <link.h>

#include <atomic>

namespace moonquake::cuda {
namespace {

struct Library {
  Library();

  template <typename Function>
  void bind(const char* name, Function*& function) {
    function = reinterpret_cast<Function*>(dlsym(handle, name));
    if (function != nullptr) return;
    status = Status::NotImplemented(
        fmt::format("the CUDA driver lacks {}; it must be for CUDA 12 or later", name));
  }

  void* handle = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  Status status;
  Driver driver;
};

Library::Library() {
  if (handle == nullptr) {
    status = Status::NotFound(fmt::format("there is no CUDA driver: {}", dlerror()));
    return;
  }
#define MOONQUAKE_CUDA_BIND(name) bind(MOONQUAKE_TEXT_(name), driver.name);
  MOONQUAKE_CUDA_CALLS(MOONQUAKE_CUDA_BIND)
#undef MOONQUAKE_CUDA_BIND
#if CUDA_VERSION >= 13000
  driver.copy_batch = reinterpret_cast<decltype(driver.copy_batch)>(
      dlsym(handle, MOONQUAKE_TEXT_(cuMemcpyBatchAsync)));
#endif
}

/// An engine that a static object owns may outlive any other.
const Library& library() {
  static const Library* const kLibrary = new Library;
  return *kLibrary;
}

// dlopen with RTLD_NOLOAD would search the disk for a library that is not loaded.
bool driverIsInProcess() {
  const auto is_driver = [](dl_phdr_info* object, std::size_t, void*) {
    const std::string_view path = object->dlpi_name;
    return path.substr(path.rfind('/') + 1).starts_with("libcuda.so") ? 1 : 0;
  };
  return dl_iterate_phdr(is_driver, nullptr) != 0;
}

}  // namespace

Status Driver::start(const Driver*& driver) {
  const Library& loaded = library();
  if (!loaded.status.ok()) return loaded.status;
  driver = &loaded.driver;
  return driver->check("cuInit", driver->cuInit(0));
}

const Driver* Driver::ifLoaded() {
  static std::atomic<bool> seen{false};
  if (!seen && !driverIsInProcess()) return nullptr;
  seen = true;
  const Driver& driver = library().driver;
  return driver.cuPointerGetAttributes != nullptr ? &driver : nullptr;
}

Status Driver::check(std::string_view call, CUresult result) const {
  if (result == CUDA_SUCCESS) return {};
  const char* meaning = nullptr;
  if (cuGetErrorString(result, &meaning) != CUDA_SUCCESS || meaning == nullptr) meaning = "failed";
  const std::string text =
      fmt::format("{}: {} (CUDA error {})", call, meaning, static_cast<int>(result));
  switch (result) {
    case CUDA_ERROR_NO_DEVICE:
    case CUDA_ERROR_INVALID_DEVICE:
      return Status::NotFound(text);
    case CUDA_ERROR_NOT_SUPPORTED:
      return Status::NotImplemented(text);
    default:
      return Status::Unavailable(text);
  }
}

InContext::InContext(const Driver& driver, CUcontext context)
    : driver_(driver), status_(driver.check("cuCtxPushCurrent", driver.cuCtxPushCurrent(context))) {
  if (status_.ok()) driver_.cuThreadExchangeStreamCaptureMode(&capture_mode_);
}

InContext::~InContext() {
  if (!status_.ok()) return;
  driver_.cuThreadExchangeStreamCaptureMode(&capture_mode_);
  CUcontext popped = nullptr;
  driver_.cuCtxPopCurrent(&popped);
}

}  // namespace moonquake::cuda
