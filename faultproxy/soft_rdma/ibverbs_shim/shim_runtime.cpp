#include "faultproxy/soft_rdma/ibverbs_shim/shim_runtime.h"

#include <pthread.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <future>
#include <stdexcept>
#include <utility>

#include "faultproxy/soft_rdma/ibverbs_shim/shim_objects.h"

namespace moonquake {
namespace shim {
namespace {

constexpr std::size_t kQuarantineSize = 4096;

struct PerProcessState {
  std::atomic<ShimRuntime*> runtime = nullptr;
  std::mutex start_mutex;
};

// A forked child constructs this again, since a thread that no longer exists may have held the
// lock.
PerProcessState this_process;
std::atomic<void (*)()> start_on_demand = nullptr;
thread_local int bypass_depth = 0;

}  // namespace

ScopedSignalBlock::ScopedSignalBlock() {
  sigset_t all;
  sigfillset(&all);
  // A crash in such a thread should still reach the program's signal handler.
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&all, fault);
  pthread_sigmask(SIG_BLOCK, &all, &saved_mask_);
}

ScopedSignalBlock::~ScopedSignalBlock() { pthread_sigmask(SIG_SETMASK, &saved_mask_, nullptr); }

ShimRuntime::ScopedBypass::ScopedBypass() { ++bypass_depth; }

ShimRuntime::ScopedBypass::~ScopedBypass() { --bypass_depth; }

ShimRuntime::ShimRuntime(IbverbsShimOptions options)
    : options_(std::move(options)),
      executor_(options_.env->makeExecutor("verbs-events")),
      net_interfaces_(options_.cm_network.device.get()) {
  if (options_.cm_network.device)
    rdma_cm_ = std::make_unique<RdmaCmFile>(*this, options_.cm_network);
  const ScopedSignalBlock blocked;
  executor_->start();
}

ShimRuntime& ShimRuntime::start(IbverbsShimOptions options) {
  static auto& all = *new std::deque<ShimRuntime>;
  [[maybe_unused]] static const int kForkHandlerResult = pthread_atfork(nullptr, nullptr, [] {
    if (ShimRuntime* parent_runtime = this_process.runtime) {
      parent_runtime->inherited_ = true;
      parent_runtime->running_ = false;
    }
    std::construct_at(&this_process);
  });
  if (!options.verbs) throw std::invalid_argument("an IbverbsShim needs a Verbs");
  if (!options.extra_verbs)
    options.extra_verbs = std::dynamic_pointer_cast<ExtraVerbs>(options.verbs);
  if (!options.extra_verbs) throw std::invalid_argument("an IbverbsShim needs an ExtraVerbs");
  if (this_process.runtime != nullptr)
    throw std::logic_error("this process already has an IbverbsShim");
  ShimRuntime& runtime = all.emplace_back(std::move(options));
  this_process.runtime = &runtime;
  return runtime;
}

void ShimRuntime::stop() {
  if (!running_.exchange(false)) return;
  this_process.runtime = nullptr;
  executor_->stop();
  rdma_cm_.reset();
  for (const auto& context : contexts_) context->onShimStop();
  executor_.reset();
  options_ = {};
}

ShimRuntime* ShimRuntime::current() {
  if (bypass_depth > 0) return nullptr;
  if (const auto start = start_on_demand.load(); start && this_process.runtime == nullptr) {
    const std::lock_guard lock(this_process.start_mutex);
    const ScopedBypass bypass;
    const ScopedSignalBlock blocked;
    if (this_process.runtime == nullptr) start();
  }
  return this_process.runtime;
}

ShimRuntime* ShimRuntime::ifStarted() { return this_process.runtime; }

int ShimRuntime::stoppedError() const {
  if (static std::atomic<bool> warned = false; inherited_ && !warned.exchange(true)) {
    std::fputs("moonquake: not supported: verbs objects that were made before a fork\n", stderr);
  }
  return EIO;
}

void ShimRuntime::runOnExecutor(const Closure& action) const {
  const auto done = std::make_shared<std::promise<void>>();
  const std::future<void> finished = done->get_future();
  executor_->post([&action, done] {
    action();
    done->set_value();
  });
  finished.wait();
}

void ShimRuntime::reportUnsupported(std::string_view what) {
  if (errorIfStopped() != 0) return;
  if (const std::lock_guard lock(mutex_); !reported_unsupported_.emplace(what).second) return;
  if (options_.on_unsupported) options_.on_unsupported(std::string(what));
}

void ShimRuntime::reportMisuse(const std::string& what) const {
  if (options_.on_misuse) options_.on_misuse(what);
}

void ShimRuntime::reportCount(VerbsObjectKind kind, int change) const {
  if (options_.on_count) options_.on_count(kind, change);
}

void ShimRuntime::reportEventWait() const {
  if (options_.on_event_wait) options_.on_event_wait();
}

ShimContext& ShimRuntime::addContext(std::unique_ptr<ShimContext> context) {
  const std::lock_guard lock(mutex_);
  return *contexts_.emplace_back(std::move(context));
}

std::size_t ShimRuntime::contextsOfLibrdmacm() {
  const std::lock_guard lock(mutex_);
  return std::ranges::count_if(
      contexts_, [](const auto& context) { return !context->counted && !context->destroyed; });
}

void ShimRuntime::quarantine(std::unique_ptr<ShimObject> object) {
  const std::lock_guard lock(mutex_);
  quarantine_.push_back(std::move(object));
  if (quarantine_.size() > kQuarantineSize) quarantine_.pop_front();
}

}  // namespace shim

IbverbsShim::IbverbsShim(IbverbsShimOptions options)
    : runtime_(shim::ShimRuntime::start(std::move(options))) {}

IbverbsShim::~IbverbsShim() { runtime_.stop(); }

std::size_t IbverbsShim::contextsOfLibrdmacm() const { return runtime_.contextsOfLibrdmacm(); }

void IbverbsShim::startOnDemand(void (*start)()) { shim::start_on_demand = start; }

}  // namespace moonquake
