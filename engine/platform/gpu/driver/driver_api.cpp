#include "engine/platform/gpu/driver/driver_api.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <link.h>

#include <atomic>

namespace moonquake::cuda {
namespace {

/// The result of loading libcuda and resolving its symbols.
struct DriverLibrary {
  DriverLibrary();

  template <typename Function>
  void bind(const char* name, Function*& function) {
    function = reinterpret_cast<Function*>(dlsym(handle, name));
    if (function != nullptr) return;
    status = Status::NotImplemented(
        fmt::format("the CUDA driver lacks {}; it must be for CUDA 12 or later", name));
  }

  void* handle = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  Status status;
  DriverApi driver;
};

DriverLibrary::DriverLibrary() {
  if (handle == nullptr) {
    status = Status::NotFound(fmt::format("there is no CUDA driver: {}", dlerror()));
    return;
  }
#define MOONQUAKE_CUDA_BIND(name) bind(MOONQUAKE_TEXT_(name), driver.name);
  MOONQUAKE_CUDA_CALLS(MOONQUAKE_CUDA_BIND)
#undef MOONQUAKE_CUDA_BIND
#if CUDA_VERSION >= 13000
  driver.memcpy_batch = reinterpret_cast<decltype(driver.memcpy_batch)>(
      dlsym(handle, MOONQUAKE_TEXT_(cuMemcpyBatchAsync)));
#endif
}

/// The library is leaked, because an engine that a static object owns may outlive any other static
/// object.
const DriverLibrary& library() {
  static const DriverLibrary* const kLibrary = new DriverLibrary;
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

Status DriverApi::load(const DriverApi*& driver) {
  const DriverLibrary& loaded = library();
  if (!loaded.status.ok()) return loaded.status;
  driver = &loaded.driver;
  return driver->check("cuInit", driver->cuInit(0));
}

const DriverApi* DriverApi::ifLoaded() {
  static std::atomic<bool> is_loaded{false};
  if (!is_loaded && !driverIsInProcess()) return nullptr;
  is_loaded = true;
  const DriverApi& driver = library().driver;
  return driver.cuPointerGetAttributes != nullptr ? &driver : nullptr;
}

Status DriverApi::check(std::string_view call, CUresult result) const {
  if (result == CUDA_SUCCESS) return {};
  const char* description = nullptr;
  if (cuGetErrorString(result, &description) != CUDA_SUCCESS || description == nullptr)
    description = "failed";
  const std::string text =
      fmt::format("{}: {} (CUDA error {})", call, description, static_cast<int>(result));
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

ScopedContext::ScopedContext(const DriverApi& driver, CUcontext context)
    : driver_(driver), status_(driver.check("cuCtxPushCurrent", driver.cuCtxPushCurrent(context))) {
  if (status_.ok()) driver_.cuThreadExchangeStreamCaptureMode(&capture_mode_);
}

ScopedContext::~ScopedContext() {
  if (!status_.ok()) return;
  driver_.cuThreadExchangeStreamCaptureMode(&capture_mode_);
  CUcontext popped = nullptr;
  driver_.cuCtxPopCurrent(&popped);
}

}  // namespace moonquake::cuda
