#include "bindings/c/polled_batch.h"

#include <pthread.h>

#include <exception>
#include <utility>

namespace moonquake::bindings {
namespace {

/// A thread's own destructors may still poll after its PolledBatch has gone.
thread_local bool thread_is_exiting = false;

}  // namespace

void PolledBatch::remember(transfer_engine_t engine, batch_id_t id,
                           std::shared_ptr<MultiTargetBatch> batch,
                           const CompletedTasks& completed) {
  // A forked child must be told that the engine is its parent's.
  [[maybe_unused]] static const int kAtforkResult =
      pthread_atfork(nullptr, nullptr, [] { of_this_thread = nullptr; });
  if (thread_is_exiting) return;
  thread_local PolledBatch polled;
  polled.engine_ = engine;
  polled.id_ = id;
  polled.batch_ = std::move(batch);
  polled.completed_ = completed;
  of_this_thread = &polled;
}

bool PolledBatch::poll(std::size_t task, transfer_status_t& status) try {
  return batch_->poll(task, status, completed_).ok() && status.status != STATUS_FAILED;
} catch (const std::exception&) {
  return false;
}

PolledBatch::~PolledBatch() {
  of_this_thread = nullptr;
  thread_is_exiting = true;
}

}  // namespace moonquake::bindings
