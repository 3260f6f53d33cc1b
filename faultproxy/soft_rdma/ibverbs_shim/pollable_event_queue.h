// A queue of completion events or asynchronous events, with a descriptor that is readable while the
// queue is not empty. It behaves as the kernel's descriptors do: the program may poll it or make it
// non-blocking, and a signal interrupts or restarts a wait. Thread-safe.
#pragma once

#include <infiniband/verbs.h>

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>

#include "engine/util/file_descriptor.h"

namespace moonquake::shim {

struct ShimObject;

class PollableEventQueue {
 public:
  struct QueuedEvent {
    ShimObject* object = nullptr;  ///< The CQ, QP or SRQ that the event is about, if any.
    ibv_async_event event{};
    int error = 0;  ///< If set, fetching an event failed with this errno, and `event` is unused.
  };

  /// Returns false, with errno set, if the process is out of descriptors.
  bool open();
  void close();
  int fd() const { return reader_.fd(); }
  bool empty();
  /// Returns whether `take` sleeps while the queue is empty.
  bool isBlocking() const;

  void push(const QueuedEvent& queued);
  /// Returns 0 or an errno.
  int take(QueuedEvent& queued);
  void acknowledge(ShimObject& object, unsigned count);
  /// Drops the object's unread events, and waits until the program has acknowledged those that it
  /// read.
  void dropEventsFor(ShimObject& object);

 private:
  void updateReadiness(bool was_readable);

  std::mutex mutex_;
  std::condition_variable acknowledged_;
  std::deque<QueuedEvent> events_;
  std::map<const ShimObject*, unsigned> unacknowledged_;
  FileDescriptor reader_;
  FileDescriptor writer_;
};

}  // namespace moonquake::shim
