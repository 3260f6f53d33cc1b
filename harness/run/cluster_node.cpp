#include "harness/run/cluster_node.h"

#include <algorithm>
#include <array>

#include "harness/run/node_setup.h"

namespace moonquake::harness {

std::string_view levelName(LogLevel level) {
  constexpr auto kNames = std::to_array<std::string_view>({"debug", "info", "warning", "error"});
  return kNames[static_cast<std::size_t>(level)];
}

ClusterNode::ClusterNode(const Context& context, NodeIndex index, sim::SimHostRdmaOptions host)
    : context_(context),
      index_(index),
      host_(context.simulation.addHost(spec().name, std::move(host))),
      exit_alarm_(context.simulation.scheduler(), sim::EventPriority::kFault, [this] {
        // A freeze that began at this same instant is too late to stop the exit.
        if (freeze_depth_ > 0) signal(Signal::kContinue);
        destroy();
        updateState();
      }) {}

void ClusterNode::takeDown(ExitMode how) {
  ++down_depth_;
  watchForMissedBatches();
  if (!process_) return;
  if (how == ExitMode::kKill) {
    process_->kill();
    signal(Signal::kKill);
    return destroy();
  }
  if (shutdown_state_ == ShutdownState::kNone) shutdown_state_ = ShutdownState::kSignalled;
  updateState();
}

void ClusterNode::bringUp() {
  --down_depth_;
  updateState();
}

void ClusterNode::freeze() {
  watchForMissedBatches();
  if (freeze_depth_++ == 0 && process_) suspend();
}

void ClusterNode::thaw() {
  if (--freeze_depth_ == 0 && process_) {
    process_->thaw();
    signal(Signal::kContinue);
  }
  updateState();
}

WorkloadApp* ClusterNode::app() const {
  return freeze_depth_ == 0 && shutdown_state_ == ShutdownState::kNone ? app_.get() : nullptr;
}

void ClusterNode::publishResources() {
  if (!process_) return;
  // They happened before this instant, so they belong to a window that ends now.
  if (app() != nullptr) app()->publishFallbacks(history().now() - Duration(1));
  if (const auto counts = resources())
    history().publish(&RunObserver::onResourceCounts, index_, *counts);
}

void ClusterNode::updateState() {
  if (!process_ && down_depth_ == 0) boot();
  if (shutdown_state_ == ShutdownState::kSignalled && freeze_depth_ == 0) shutDown();
}

void ClusterNode::boot() {
  note("starts");
  history().publish(&RunObserver::onNodeStarted, index_);
  process_ = host_.startProcess();

  AppOptions app_options{.env = process_, .config = configOf(history().scenario(), index_)};
  app_options.config.set("rpc_server_hostname", spec().name);
  app_options.config.set("rpc_server_port", kControlPort);
  if (history().scenario().store) {
    app_options.config.set("metadata_type", "redis");
    app_options.config.set("metadata_servers", kStoreHost + (":" + std::to_string(kControlPort)));
    app_options.config.set("local_segment_name", spec().name);
  }
  app_options.segment_name = [&scenario = history().scenario()](NodeIndex node) {
    return segmentNameOf(scenario, node);
  };
  start(app_options);

  app_ = std::make_unique<WorkloadApp>(history(), context_.workload.node(index_),
                                       std::move(app_options));
  if (freeze_depth_ > 0) suspend();
}

void ClusterNode::suspend() {
  process_->freeze();
  signal(Signal::kStop);
}

void ClusterNode::watchForMissedBatches() {
  for (const FlowPair* flow_pair : context_.workload.node(index_).outgoing) {
    const TimePoint due =
        std::max({history().now(), history().startTimeOf(index_), flow_pair->next_tick});
    if (due >= flow_pair->stop) continue;
    context_.simulation.scheduler().at(due, sim::EventPriority::kLast, [this, flow_pair] {
      if (app() == nullptr) history().publish(&RunObserver::onBatchMissed, flow_pair->index);
    });
  }
}

void ClusterNode::shutDown() {
  shutdown_state_ = ShutdownState::kInProgress;
  app_->shutdown([this] { exit_alarm_.arm(history().now()); });
}

void ClusterNode::destroy() {
  exit_alarm_.cancel();
  app_.reset();
  const NodeResourceCounts left = finish();
  note("has exited");
  history().publish(&RunObserver::onNodeExited, index_, left);
  process_.reset();
  shutdown_state_ = ShutdownState::kNone;
  // A task that completed during the shutdown has ended the stall that the shutdown began, so start
  // it again.
  if (down_depth_ > 0) watchForMissedBatches();
}

void ClusterNode::note(std::string_view what) {
  context_.simulation.trace().add(spec().name, what);
  history().note(spec().name, what);
}

}  // namespace moonquake::harness
