#include "harness/run/cluster_node.h"

#include <algorithm>
#include <array>

#include "harness/run/node_setup.h"

namespace moonquake::harness {

std::string_view levelName(LogLevel level) {
  constexpr auto kNames = std::to_array<std::string_view>({"debug", "info", "warning", "error"});
  return kNames[static_cast<std::size_t>(level)];
}

Node::Node(const Parts& parts, NodeIndex index, sim::HostOptions host)
    : parts_(parts),
      index_(index),
      host_(parts.room.addHost(spec().name, std::move(host))),
      exit_(parts.room.scheduler(), sim::Priority::kFault, [this] {
        // A freeze of this very instant has come too late.
        if (freezes_ > 0) signal(Signal::kContinue);
        destroy();
        advance();
      }) {}

void Node::takeDown(Exit how) {
  ++downs_;
  watchForMissedBatches();
  if (!process_) return;
  if (how == Exit::kKill) {
    process_->kill();
    signal(Signal::kKill);
    return destroy();
  }
  if (stop_ == Stop::kNo) stop_ = Stop::kSignalled;
  advance();
}

void Node::bringUp() {
  --downs_;
  advance();
}

void Node::freeze() {
  watchForMissedBatches();
  if (freezes_++ == 0 && process_) halt();
}

void Node::thaw() {
  if (--freezes_ == 0 && process_) {
    process_->thaw();
    signal(Signal::kContinue);
  }
  advance();
}

App* Node::app() const { return freezes_ == 0 && stop_ == Stop::kNo ? app_.get() : nullptr; }

void Node::count() {
  if (!process_) return;
  if (const auto held = holdings()) history().tell(&Witness::counted, index_, *held);
}

void Node::advance() {
  if (!process_ && downs_ == 0) boot();
  if (stop_ == Stop::kSignalled && freezes_ == 0) shutDown();
}

void Node::boot() {
  note("starts");
  history().tell(&Witness::started, index_);
  process_ = host_.startProcess();

  Platform platform{.env = process_, .config = configOf(history().scenario(), index_)};
  platform.config.set("rpc_server_hostname", spec().name);
  platform.config.set("rpc_server_port", kControlPort);
  if (history().scenario().store) {
    platform.config.set("metadata_type", "redis");
    platform.config.set("metadata_servers", kStoreHost + (":" + std::to_string(kControlPort)));
    platform.config.set("local_segment_name", spec().name);
  }
  if (options().log_level) platform.config.set("log_level", levelName(*options().log_level));
  platform.segment_name = [&scenario = history().scenario()](NodeIndex node) {
    return segmentNameOf(scenario, node);
  };
  start(platform);

  app_ = std::make_unique<App>(history(), parts_.workload.member(index_), std::move(platform));
  if (freezes_ > 0) halt();
}

void Node::halt() {
  process_->freeze();
  signal(Signal::kStop);
}

void Node::watchForMissedBatches() {
  for (const Lane* lane : parts_.workload.member(index_).outgoing) {
    const TimePoint due = std::max({history().now(), history().joining(index_), lane->next_tick});
    if (due >= lane->stop) continue;
    parts_.room.scheduler().at(due, sim::Priority::kLast, [this, lane] {
      if (app() == nullptr) history().tell(&Witness::missedBatch, lane->index);
    });
  }
}

void Node::shutDown() {
  stop_ = Stop::kUnderWay;
  app_->shutdown([this] { exit_.arm(history().now()); });
}

void Node::destroy() {
  exit_.cancel();
  app_.reset();
  const Holdings left = finish();
  note("has exited");
  history().tell(&Witness::exited, index_, left);
  process_.reset();
  stop_ = Stop::kNo;
  // A task that completed during a shutdown has ended the wait that the shutdown began.
  if (downs_ > 0) watchForMissedBatches();
}

void Node::note(std::string_view what) {
  parts_.room.trace().add(spec().name, what);
  history().note(spec().name, what);
}

}  // namespace moonquake::harness
