#include "harness/live/live_node.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <utility>

#include "engine/util/text/quantity.h"
#include "engine/util/text/strings.h"
#include "harness/live/library_engine.h"
#include "harness/live/remote_engine.h"
#include "harness/process/child_exit.h"
#include "harness/process/posix_util.h"
#include "harness/run/node_setup.h"
#include "harness/workload/promise_time_bounds.h"

namespace moonquake::live {

using harness::Witness;

constexpr Duration kLogHoldingsEvery = std::chrono::seconds(10);

LiveNode::LiveNode(const Parts& parts, NodeIndex index, Observer observer, Commons& commons)
    : Node(parts, index),
      commons_(commons),
      observer_(std::move(observer)),
      hardware_(*this, index, commons.options.devices.empty() ? spec().nics : 0) {
  commons.board.attach(index, *this);
}

LiveNode::~LiveNode() { takeDown(harness::Exit::kKill); }

void LiveNode::look() {
  if (alive_ && commons_.board.gone(index())) lose();
  Hooked hooked{.verbs = !seams().verbs()->hooks.empty()};
  for (int type = 0; isKnown(TransportType{type}); ++type) {
    if (seams().transport(TransportType{type})->hooks.empty()) continue;
    hooked.transports |= maskOf(TransportType{type});
  }
  if (running() && std::exchange(hooked_, hooked) != hooked) call<&Rig::setHooked>(hooked);
}

void LiveNode::callRoll() {
  if (!running()) return;
  roll_.emplace();
  commons_.board.post<&EngineServer::catchUp>(index());
}

bool LiveNode::answeredRoll() {
  if (!running() || !roll_) return true;
  if (roll_->spent() > commons_.options.patience) lose();
  return false;
}

std::size_t LiveNode::tearDownQps(QpTeardown how, const harness::QpChoice& chosen) {
  qp_choice_ = chosen;
  return call<&Rig::tearDownQps>(how);
}

Lodging LiveNode::lodging() const {
  if (spec().on_gpu) return Lodging::kHarness;
  if (harness::servesFile(history().scenario(), index())) return Lodging::kFile;
  return harness::Tuning(history().scenario(), index()).shm ? Lodging::kEngine : Lodging::kHarness;
}

std::string LiveNode::filePathOf(NodeIndex node) const {
  return fmt::format("{}/moonquake-{}-{}", harness::temporaryFolder(), commons_.boot.fabric, node);
}

std::string LiveNode::segmentNameOf(NodeIndex node) const {
  if (harness::servesFile(history().scenario(), node)) return "file://" + filePathOf(node);
  if (!commons_.segment_names.empty()) return commons_.segment_names[node];
  return harness::segmentNameOf(history().scenario(), node);
}

void LiveNode::start(harness::Platform& platform) {
  platform.segment_name = [this](NodeIndex node) { return segmentNameOf(node); };
  platform.start_engine = [this](const Config& config) {
    return spec().library.empty() ? remoteEngine(*this, config) : libraryEngine(*this, config);
  };
  if (!commons_.segment_names.empty()) {
    const Site& site = commons_.boot.sites[index()];
    platform.config.set("rpc_server_hostname", site.address);
    platform.config.set("rpc_server_port", site.control_port);
  }
  if (!commons_.secret.empty()) {
    const auto own = spec().engine.find("auth_token");
    platform.config.set("auth_token",
                        commons_.secret + (own == spec().engine.end() ? "" : own->second));
  }
  platform.on_unregistered = [this](std::span<const std::byte> memory) {
    call<&Rig::memoryFreed>(std::span(addresses_.real(memory.data()), memory.size()));
  };
  if (history().closed()) return;

  Boot boot = commons_.boot;
  boot.node = index();
  boot.seed = sim::Random(boot.seed, spec().name).next();
  boot.threads = spec().threads;
  boot.soft_device = spec().device;
  boot.gpu = spec().on_gpu ? gpuKind(commons_.options) : GpuKind::kNone;
  boot.library.path = spec().library;
  boot.foreign_memory = commons_.board.foreignMemory(index());
  commons_.board.host<&Host::spawn>(index(), boot);
  alive_ = commons_.board.breakdown().empty();
  addresses_ = {};
  hang_watch_ = {};
  for (NodeIndex peer = 0; peer < history().scenario().nodes.size(); ++peer) {
    addresses_.addPeer(segmentNameOf(peer), commons_.board.memory(peer));
  }
  if (spec().on_gpu) placeSlotsOnGpu();

  // The faults that are in force, before the engine starts.
  for (const auto& [id, rule] : commons_.rules) call<&Network::addRule>(id, rule);
  hardware_.breakAnew();
  look();
}

void LiveNode::placeSlotsOnGpu() {
  const std::span<std::byte> names = commons_.board.memory(index());
  const DeviceSlots slots = call<&Rig::allocateSlots>(names.size());
  if (!running()) return;
  if (!slots.status.ok()) {
    return commons_.board.breakDown(
        fmt::format("{} cannot put its slots on the GPU: {}", spec().name, slots.status.message()));
  }
  commons_.board.host<&Host::adoptSlots>(index(), slots.handle);
  addresses_.place(names, slots.base);
}

void LiveNode::saveHits() {
  for (const auto& [id, rule] : commons_.rules) commons_.hits[id] += call<&Network::takeHits>(id);
}

void LiveNode::signal(Signal signal) {
  saveHits();
  if (!alive_) return;
  switch (signal) {
    case Signal::kKill:
      return end(Ending::kKill, W_EXITCODE(0, SIGKILL));
    case Signal::kStop:
      if (spec().threads > 1) call<&EngineServer::settle>();
      if (!alive_) return;
      stopped_ = true;
      commons_.board.host<&Host::freeze>(index());
      return;
    case Signal::kContinue:
      stopped_ = false;
      commons_.board.host<&Host::thaw>(index());
      for (const Closure& order : std::exchange(deferred_, {})) order();
  }
}

std::optional<harness::Holdings> LiveNode::holdings() {
  if (running() && !spec().library.empty()) watchLibrary();
  if (!running()) return std::nullopt;
  const harness::Holdings held = call<&Rig::count>();
  if (options().log_level.value_or(LogLevel::kError) <= LogLevel::kInfo && running() &&
      history().now() >= next_log_) {
    next_log_ = history().now() + kLogHoldingsEvery;
    logged(LogLevel::kInfo, fmt::format("holds {} KiB of heap, {} descriptors and {} QPs",
                                        held.heap_bytes >> 10, held.open_files, held.qps));
  }
  return held;
}

harness::Holdings LiveNode::finish() {
  saveHits();
  const harness::Holdings left = call<&Rig::countLeft>();
  if (alive_) end(Ending::kExit, 0);
  callbacks_ = {};
  return left;
}

void LiveNode::hasStarted(const Status& status, const std::string& segment_name) {
  if (!status.ok()) {
    failed("starting the library", status);
    history().close();  // What else would break is only an echo.
  } else if (running()) {
    commons_.segment_names[index()] = segment_name;
  }
}

void LiveNode::giveUpFor(const std::string& reason) {
  if (reason.empty()) return;
  commons_.board.breakDown(reason);
  if (alive_) end(Ending::kKill, std::nullopt);
}

void LiveNode::watchLibrary() {
  giveUpFor(call<&LibraryServer::checkListeners>());
  const CallUnderWay oldest = call<&LibraryServer::oldestCall>();
  const Duration limit =
      harness::Tuning(history().scenario(), index()).transfer_timeout + harness::kRecoveryTime;
  if (!hang_watch_.hasHung(history(), oldest.number, limit)) return;
  history().tell(&Witness::hung, index(), oldest.function, limit);
  history().close();
  end(Ending::kHung, std::nullopt);
}

// The run's clock stood while the harness waited, so a fault that was in force could not end.
void LiveNode::blameCall() {
  if (faultInForceSince(history(), history().now())) {
    return commons_.board.breakDown(
        fmt::format("{}'s {} blocked during a fault, and the harness must wait for that call",
                    spec().name, waits_for_));
  }
  history().tell(&Witness::hung, index(), waits_for_, commons_.options.patience);
  history().close();
}

void LiveNode::lose() {
  const bool hung = commons_.board.breakdown().empty() && !commons_.board.gone(index());
  end(hung                           ? Ending::kHung
      : commons_.board.gone(index()) ? Ending::kExit
                                     : Ending::kKill,
      std::nullopt);
}

void LiveNode::end(Ending ending, std::optional<int> expected_status) {
  alive_ = stopped_ = false;
  const Remains remains = commons_.board.end(index(), ending);
  hooked_ = {};
  roll_.reset();
  deferred_.clear();
  if (!remains.output.empty()) {
    commons_.output = harness::withoutMiddle(
        fmt::format("{}node {}:\n{}", commons_.output, spec().name, remains.output));
  }

  if (remains.status == W_EXITCODE(kNoRigStatus, 0)) {
    return commons_.board.breakDown(
        fmt::format("{} could not be set up: {}", spec().name, text::trim(remains.output)));
  }

  const std::string summary(harness::sanitizerSummary(remains.output));
  const auto exited = [&](int status) {
    return expected_status == 0 && remains.status == W_EXITCODE(status, 0);
  };
  if (exited(harness::kLeakedStatus)) return history().tell(&Witness::leaked, index(), summary);
  if (exited(kDescriptorsLeftStatus)) {
    return history().tell(&Witness::leaked, index(), "descriptors were still open");
  }

  std::string cause = summary;
  if (remains.ending == Ending::kHung && cause.empty()) {
    if (!waits_for_.empty()) return blameCall();
    cause = "it hung, and gave no answer for " + text::formatDuration(commons_.options.patience);
  }
  if (cause.empty() && remains.status == expected_status) {
    cause = harness::firstSignOfDeath(remains.output);
    if (cause.empty()) return;
  }
  if (cause.empty()) cause = harness::causeOfDeath(remains.status);
  history().tell(&Witness::died, index(), cause);
  // What its calls return from here on is made up.
  history().close();
}

void LiveNode::emitted(Event event, const std::string& peer, const std::string& detail) {
  const auto& names = commons_.segment_names;
  const auto named = std::ranges::find(names, peer);
  const std::string known_as =
      named == names.end() ? peer
                           : harness::segmentNameOf(history().scenario(), named - names.begin());
  event.peer = known_as;
  event.detail = detail;
  observer_(event);
}

void LiveNode::logged(LogLevel level, const std::string& line) { process()->log(level, line); }

void LiveNode::misused(const std::string& what) {
  history().tell(&Witness::misused, index(), what);
}

void LiveNode::calledBack(CallId call, const Status& status, SegmentID segment) {
  if (const auto pending = callbacks_.pending.extract(call)) {
    pending.mapped()(status, segment);
  } else {
    history().tell(&Witness::calledBack, 0);  // No call has that id, so it counts as a second time.
  }
}

void LiveNode::progressed(BatchID batch) {
  const auto on_progress = callbacks_.on_progress.find(batch);
  if (on_progress != callbacks_.on_progress.end()) on_progress->second();
}

void LiveNode::failed(const std::string& function, const Status& why) {
  history().tell(&Witness::callFailed, index(), function, why);
}

void LiveNode::refused(const Status& why) {
  if (why.code() == Status::Code::kTooManyRequests) {
    return commons_.board.breakDown(
        fmt::format("a full queue refused one of {}'s threads; lower batch or inflight, or raise "
                    "max_pending_tasks",
                    spec().name));
  }
  history().tell(&Witness::callFailed, index(), "submitTransfer", why);
  history().close();
}

}  // namespace moonquake::live
