// A node's library, as the harness calls it. The methods that take a CallId return at once, and so
// do those on batches, whatever the library does. The others are in its hands until it returns.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "harness/live/library/library_batch.h"
#include "harness/live/node/engine_server.h"
#include "harness/live/protocol/node_config.h"

namespace moonquake {
class StandIn;
}

namespace moonquake::live {

class Sockets;

class LibraryServer {
 public:
  LibraryServer(const Boot& boot, Rig& rig, Uplink& uplink);
  ~LibraryServer();

  /// Why it cannot be run here, or "". Its settings go to the environment, where ours reads them.
  std::string load(const Settings& settings);
  /// Gives the name by which peers open it.
  With<std::string> start(bool rdma);
  /// Why it must be ended at once, or "".
  std::string checkListeners();
  /// Waits for the calls that are under way, and destroys the engine. No other call may follow.
  void shutdown(CallId call);
  CallUnderWay oldestCall() const { return guest_.callers.oldestCall(); }

  /// No two handles are alike, though their low halves, which are the library's ids, may be.
  void openSegment(const std::string& name, CallId call);
  Status closeSegment(SegmentID handle);

  Status registerLocalMemory(void* addr, std::size_t size, bool remote_accessible);
  void unregisterLocalMemory(void* addr, CallId call);

  void submit(const BatchOrder& order);
  BatchState readBatch(BatchID batch) { return batches_.at(batch)->read(); }
  void freeBatch(BatchID batch);
  With<std::vector<Notification>> receiveNotification();

 private:
  void announce(EventType type);

  const Boot& boot_;
  Rig& rig_;
  Uplink& uplink_;
  std::unique_ptr<Sockets> sockets_;
  std::unique_ptr<StandIn> stand_in_;
  Guest guest_;
  std::uint32_t opens_ = 0;
  std::map<BatchID, std::shared_ptr<LibraryBatch>> batches_;
  std::vector<std::shared_ptr<LibraryBatch>> unfreed_;  ///< Released, but still the library's.
};

}  // namespace moonquake::live
