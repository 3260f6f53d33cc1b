#pragma once

#include <list>
#include <map>
#include <memory>
#include <span>

#include "engine/core/task.h"
#include "engine/core/transport_set.h"

namespace moonquake {

/// A sub-batch, and the transport that owns it.
struct Leg {
  std::shared_ptr<Transport> transport;
  Transport::SubBatchRef sub_batch = nullptr;
  /// The merged requests that have been stopped, and whether each was quiet at once.
  std::map<int, bool> stopped{};
};

/// One batch's dealings with the transports. It moves a task between the phases of one attempt:
/// ready, running, and then faulted or COMPLETED. Guarded by the batch's lock.
class Legs {
 public:
  Legs(const TransportSet& transports, std::size_t capacity, Closure on_progress)
      : transports_(transports), capacity_(capacity), on_progress_(std::move(on_progress)) {}
  ~Legs() { release(); }

  Legs(const Legs&) = delete;
  Legs& operator=(const Legs&) = delete;

  /// Each task is then running or, if the transport refused it, faulted.
  void submit(TransportType type, std::span<Task* const> tasks, bool merge);
  /// Reads a running task's status, once.
  static void poll(Task& task);
  /// Whether the task is quiet already. Those that were merged with it are displaced.
  static bool abort(const Task& task);
  /// Frees the sub-batches. No task may be running.
  void release();
  /// Frees those in which none of these tasks, which include all that run, is running.
  void releaseIdle(std::span<Task* const> tasks);

 private:
  Status legFor(TransportType type, std::size_t count, Leg*& leg);

  const TransportSet& transports_;
  const std::size_t capacity_;
  const Closure on_progress_;
  std::list<Leg> legs_;
};

/// Ends the task's present attempt.
void fault(Task& task, TransferStatusEnum status, Failure failure);

}  // namespace moonquake
