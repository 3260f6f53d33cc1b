// Events that wait for the program, with a descriptor that is readable while there are any. It
// behaves as the kernel's do: the program may poll it, make it non-blocking, and have a wait
// interrupted by a signal or restarted. Thread-safe.
#pragma once

#include <infiniband/verbs.h>

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>

#include "faultproxy/soft_rdma/fabric/owned_fd.h"

namespace moonquake::standin {

struct Object;

class EventQueue {
 public:
  struct Entry {
    Object* about = nullptr;  ///< The object that it names.
    ibv_async_event event{};
    int error = 0;  ///< If set, this is no event, but the failure to get one.
  };

  /// False, with errno set, if there are no descriptors to be had.
  bool open();
  void close();
  int fd() const { return reader_.get(); }
  bool empty();
  /// Whether `take` sleeps while it is.
  bool blocks() const;

  void push(const Entry& entry);
  /// 0 or an errno.
  int take(Entry& entry);
  void acknowledge(Object& about, unsigned count);
  /// Drops the object's unread events, and waits for those that were read to be acknowledged.
  void forget(Object& about);

 private:
  void ring(bool was_readable);

  std::mutex mutex_;
  std::condition_variable acknowledged_;
  std::deque<Entry> entries_;
  std::map<const Object*, unsigned> unacknowledged_;
  soft::OwnedFd reader_;
  soft::OwnedFd writer_;
};

}  // namespace moonquake::standin
