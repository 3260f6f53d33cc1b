#include "harness/sim/run_queue.h"

#include <fmt/core.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "harness/sim/simulation.h"

namespace moonquake::sim {

RunQueue::RunQueue(Process& process, std::string_view name)
    : Resource(process, nullptr),
      name_(fmt::format("{}/{}", process.host().name(), name)),
      random_(process.newRandom()),
      scheduler_(process.room().scheduler()),
      alarm_(scheduler_, Priority::kMachine, [this] { runNext(); }) {}

void RunQueue::start() {
  if (state_ != State::kNew) return;
  state_ = State::kRunning;
  resume(process().wakeDelay());
}

void RunQueue::stop() {
  if (inside_) misuse("stop", "on the very executor");
  alarm_.cancel();
  if (state_ == State::kRunning) {
    inside_ = true;
    while (!jobs_.empty()) {
      if (const Job job = jobs_.pop(); job.closure) job.closure();
    }
    inside_ = false;
  }
  state_ = State::kStopped;
  while (!jobs_.empty()) jobs_.pop();
}

void RunQueue::retire() {
  stop();
  state_ = State::kRetired;
}

void RunQueue::post(Closure closure) { push({.closure = std::move(closure)}); }

void RunQueue::push(Job job) {
  if (state_ != State::kNew && state_ != State::kRunning) return;
  jobs_.push(std::move(job));
  resume(process().wakeDelay());
}

void RunQueue::resume(Duration longest_delay) {
  if (state_ != State::kRunning || inside_ || jobs_.empty() || alarm_.armed()) return;
  if (process().frozen() || process().killed()) return;
  if (random_.below(128) == 0) longest_delay *= 32;
  alarm_.arm(scheduler_.now() + random_.between(Duration(0), longest_delay));
}

void RunQueue::runNext() {
  if (process().frozen()) return;
  process().room().trace().add(name_, "run", {jobs_.size()});
  inside_ = true;
  run(jobs_.pop());
  inside_ = false;
  resume(process().wakeDelay() / 16);
}

void RunQueue::run(Job job) {
  if (job.closure) return job.closure();
  const std::shared_ptr<Slot> slot = job.slot.lock();
  if (!slot || slot->turn != job.turn) return;
  ++slot->turn;
  slot->pending = false;
  if (slot->handler) slot->handler();
}

void RunQueue::misuse(std::string_view what, std::string_view how) const {
  fmt::print(stderr, "Env misuse: {} {} {}\n", what, how, name_);
  std::abort();
}

Wakeup::Wakeup(RunQueue& queue, Closure handler)
    : queue_(&queue), slot_(std::make_shared<RunQueue::Slot>()) {
  slot_->handler = std::move(handler);
}

void Wakeup::request() {
  if (std::exchange(slot_->pending, true)) return;
  queue_->push({.slot = slot_, .turn = slot_->turn});
}

void Wakeup::cancel() {
  if (std::exchange(slot_->pending, false)) ++slot_->turn;
}

}  // namespace moonquake::sim
