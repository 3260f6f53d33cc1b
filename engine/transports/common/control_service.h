#pragma once

#include <moonquake/links.h>

#include <functional>
#include <memory>
#include <vector>

#include "engine/control/control_server.h"
#include "engine/control/engine_runtime.h"
#include "engine/control/name_resolver.h"
#include "engine/control/notification_inbox.h"
#include "engine/control/peer_table.h"
#include "engine/control/range_history_publisher.h"
#include "engine/transports/intranode/target/region_exporter.h"
#include "engine/transports/intranode/target/shareable_memory.h"

namespace moonquake {

class Job;
namespace staging {
class StagingTransport;
}

using OpenFileCallback = std::function<void(const Status&, std::shared_ptr<const file::OpenFile>)>;

/// The control plane of one engine, as its transports and its core see it.
class ControlService {
 public:
  explicit ControlService(const Runtime& shared)
      : runtime(shared), reception(shared, mailbox), peers(shared), lender(shared, reception) {}

  const Runtime& runtime;
  Mailbox mailbox;
  Reception reception;
  PeerTable peers;
  FootprintService footprint{runtime, reception};
  std::array<staging::StagingTransport*, kTransportTypeCount> stagers{};  ///< Those installed.
  nearby::Lender lender;
  nearby::Backings backings;
  /// The file transport's, while it is installed. For the network executor. Unless `root` is empty,
  /// the file must lie beneath that folder.
  std::function<void(const std::string& path, const std::string& root, TimePoint deadline,
                     OpenFileCallback)>
      open_file;
  /// The RDMA transport's, likewise.
  std::function<std::vector<NicReport>()> report_nics;
  /// Likewise the file transport's. It takes a job that no task waits for.
  std::function<void(const std::shared_ptr<Job>&)> start_file_job;
  /// The engine is being destroyed, so a transport must let go even of what it cannot stop.
  bool last_uninstall = false;
  std::unique_ptr<Directory> directory;  ///< Null without a metadata store.
};

}  // namespace moonquake
