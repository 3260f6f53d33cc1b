#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "engine/control/control_server.h"
#include "engine/transports/intranode/target/attached_peers.h"
#include "engine/transports/intranode/target/export_table.h"
#include "engine/transports/intranode/target/fd_listener.h"

namespace moonquake::intranode {

/// What a transport provides to export one registration.
struct RegionExport {
  ExportInfo info;
  int fd = -1;  ///< A descriptor to pass to the peer, or -1. The transport still owns it.
};

/// The target's side of the same-host transports. It exports this engine's memory to local peers,
/// which make the copies themselves. It opens nothing until it has something to offer, and a peer
/// asks for the segment's description. Belongs to the network executor, except for `exportTable`.
class RegionExporter {
 public:
  /// NotFound means that the registration is gone, or that peers may not access it.
  using ExportHandler = std::function<Status(const ImportRequest& request, RegionExport& exported)>;

  RegionExporter(const EngineRuntime& runtime, ControlServer& server);

  /// Handles the import requests for one transport, for as long as `owner` lives.
  void setHandler(TransportType transport, const LifetimeGuard& owner, ExportHandler handler);
  /// Returns whether this engine has a same-host transport, and so could also import regions.
  bool inUse() const { return !handlers_.empty(); }

  ExportTable& exportTable() { return export_table_; }

  /// Returns the address to put in a segment description. It is empty while there is nothing that a
  /// local peer could use.
  FdListenerAddress listenerAddress();
  /// Sets `socket` to the connection to that address which sent this ticket.
  Status takeSocket(const AttachTicket& ticket, os::Socket& socket);
  AttachedPeers& attachedPeers() { return attached_peers_; }

  /// Call this once every session has ended. Local peers then consider this engine dead. It blocks
  /// and fails as `AttachedPeers::close` does.
  Status close();

 private:
  struct HandlerEntry {
    LifetimeGuard::WeakRef owner;
    ExportHandler handle;
  };

  Status openListener();
  Status handleImport(ServerSession& session, const ImportRequest& request,
                      ImportRequest::Reply& reply);

  const EngineRuntime& runtime_;
  ExportTable export_table_;
  std::map<TransportType, HandlerEntry> handlers_;
  /// While it exists, the network thread holds the owner page's liveness mutex.
  std::optional<FdListener> listener_;
  bool warned_ = false;
  AttachedPeers attached_peers_;
  LifetimeGuard lifetime_;
};

}  // namespace moonquake::intranode
