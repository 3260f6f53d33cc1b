#include "faultproxy/soft_rdma/ibverbs_shim/shim_runtime.h"

#include <pthread.h>

#include <cerrno>
#include <cstdio>
#include <future>
#include <stdexcept>
#include <utility>

#include "faultproxy/soft_rdma/ibverbs_shim/shim_objects.h"

namespace moonquake {
namespace standin {
namespace {

constexpr std::size_t kRetiredKept = 4096;

struct Process {
  std::atomic<Library*> library = nullptr;
  std::mutex starting;
};

// Made anew in a forked child, where a thread that is gone may have held the lock.
Process this_process;
std::atomic<void (*)()> start_on_demand = nullptr;
thread_local int calls_beneath = 0;

}  // namespace

SignalsBlocked::SignalsBlocked() {
  sigset_t all;
  sigfillset(&all);
  // A fault in such a thread should still reach the program's handler.
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&all, fault);
  pthread_sigmask(SIG_BLOCK, &all, &before_);
}

SignalsBlocked::~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

Library::Beneath::Beneath() { ++calls_beneath; }

Library::Beneath::~Beneath() { --calls_beneath; }

Library::Library(StandInOptions options)
    : options_(std::move(options)), executor_(Env::system()->makeExecutor("verbs-events")) {
  const SignalsBlocked blocked;
  executor_->start();
}

Library& Library::start(StandInOptions options) {
  static auto& all = *new std::deque<Library>;
  [[maybe_unused]] static const int kWatchingForks = pthread_atfork(nullptr, nullptr, [] {
    if (Library* parents = this_process.library) {
      parents->inherited_ = true;
      parents->works_ = false;
    }
    std::construct_at(&this_process);
  });
  if (!options.verbs) throw std::invalid_argument("a StandIn needs a Verbs");
  if (this_process.library != nullptr) throw std::logic_error("this process already has a StandIn");
  Library& library = all.emplace_back(std::move(options));
  this_process.library = &library;
  return library;
}

void Library::stop() {
  if (!works_.exchange(false)) return;
  this_process.library = nullptr;
  executor_->stop();
  for (const auto& context : contexts_) context->abandon();
  executor_.reset();
  options_ = {};
}

Library* Library::current() {
  if (calls_beneath > 0) return nullptr;
  if (const auto start = start_on_demand.load(); start && this_process.library == nullptr) {
    const std::lock_guard lock(this_process.starting);
    const Beneath beneath;
    const SignalsBlocked blocked;
    if (this_process.library == nullptr) start();
  }
  return this_process.library;
}

int Library::whyNot() const {
  if (static std::atomic<bool> said = false; inherited_ && !said.exchange(true)) {
    std::fputs("moonquake: not supported: verbs objects that were made before a fork\n", stderr);
  }
  return EIO;
}

void Library::runOnExecutor(const Closure& action) const {
  const auto done = std::make_shared<std::promise<void>>();
  const std::future<void> finished = done->get_future();
  executor_->post([&action, done] {
    action();
    done->set_value();
  });
  finished.wait();
}

void Library::lacks(std::string_view what) {
  if (state() != 0) return;
  if (const std::lock_guard lock(mutex_); !lacked_.emplace(what).second) return;
  if (options_.on_unsupported) options_.on_unsupported(std::string(what));
}

void Library::misuse(const std::string& what) const {
  if (options_.on_misuse) options_.on_misuse(what);
}

void Library::count(VerbsObject kind, int change) const {
  if (options_.on_count) options_.on_count(kind, change);
}

void Library::awaitsEvent() const {
  if (options_.on_event_wait) options_.on_event_wait();
}

Context& Library::keep(std::unique_ptr<Context> context) {
  const std::lock_guard lock(mutex_);
  return *contexts_.emplace_back(std::move(context));
}

void Library::retire(std::unique_ptr<Object> object) {
  const std::lock_guard lock(mutex_);
  retired_.push_back(std::move(object));
  if (retired_.size() > kRetiredKept) retired_.pop_front();
}

}  // namespace standin

StandIn::StandIn(StandInOptions options) : library_(standin::Library::start(std::move(options))) {}

StandIn::~StandIn() { library_.stop(); }

void StandIn::startOnDemand(void (*start)()) { standin::start_on_demand = start; }

}  // namespace moonquake
