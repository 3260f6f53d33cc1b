#include "engine/transports/intranode/target/region_exporter.h"

#include "engine/platform/os/caller_progress.h"
#include "engine/platform/os/unix_socket.h"
#include "engine/util/text/errno_text.h"

namespace moonquake::intranode {

RegionExporter::RegionExporter(const EngineRuntime& runtime, ControlServer& server)
    : runtime_(runtime), attached_peers_(runtime, export_table_) {
  server.serve<AttachRequest>(
      lifetime_, [this](ServerSession& session, const AttachRequest& request, EmptyMessage&) {
        os::Socket socket;
        if (Status status = takeSocket(request.ticket, socket); !status.ok()) return status;
        return attached_peers_.attach(session, request.connection, std::move(socket));
      });
  server.serve<ImportRequest>(
      lifetime_,
      [this](ServerSession& session, const ImportRequest& request, ImportRequest::Reply& reply) {
        return handleImport(session, request, reply);
      });
}

void RegionExporter::setHandler(TransportType transport, const LifetimeGuard& owner,
                                ExportHandler handler) {
  handlers_.insert_or_assign(transport, HandlerEntry{owner.weakRef(), std::move(handler)});
}

FdListenerAddress RegionExporter::listenerAddress() {
  const bool offers_rings = runtime_.settings.shm_ring && handlers_.contains(SHM);
  if (export_table_.empty() && !offers_rings) return {};
  if (listener_) {
    // Otherwise unauthenticated clients could fill its backlog permanently.
    listener_->acceptPending();
  } else if (const Status status = openListener(); !status.ok()) {
    listener_.reset();
    runtime_.reporter.log(std::exchange(warned_, true) ? LogLevel::kDebug : LogLevel::kWarning,
                          "no memory is shared with this host's engines: " + status.message());
    return {};
  }
  FdListenerAddress address = listener_->address();
  address.proc_probe = os::procReferenceTo(export_table_.fd());
  return address;
}

Status RegionExporter::takeSocket(const AttachTicket& ticket, os::Socket& socket) {
  if (listener_) socket = listener_->take(ticket);
  return socket ? Status()
                : Status::NotFound("no connection to its Unix socket has presented that ticket");
}

Status RegionExporter::openListener() {
  if (Status status = export_table_.open(); !status.ok()) return status;
  listener_.emplace(runtime_.env, runtime_.network, runtime_.settings.control_timeout);
  if (Status status = listener_->open(); !status.ok()) return status;
  int error = 0;
  os::CallerProgress::runOnLoopThread(
      [&] { error = pthread_mutex_trylock(&export_table_.ownerPage().liveness_mutex); });
  if (error != 0) return Status::Unavailable("cannot lock a robust mutex: " + errorText(error));
  return {};
}

Status RegionExporter::handleImport(ServerSession& session, const ImportRequest& request,
                                    ImportRequest::Reply& reply) {
  const os::Socket* socket = attached_peers_.socketOf(session, request.connection);
  if (socket == nullptr) return Status::InvalidArgument("the session has no such connection");
  const auto handler = handlers_.find(request.transport);
  if (handler == handlers_.end() || !handler->second.owner.alive()) {
    return Status::NotImplemented("the target does not have that transport");
  }
  RegionExport exported;
  Status status = handler->second.handle(request, exported);
  if (status.code() == Status::Code::kNotFound) return {};
  if (status.ok() && exported.fd >= 0)
    status = os::sendDescriptor(socket->fd(), exported.fd, request.region);
  if (!status.ok()) return status;
  session.recordKeyGrant(request.transport, request.region);
  reply = {true, exported.fd >= 0, std::move(exported.info)};
  return {};
}

Status RegionExporter::close() {
  if (listener_) {
    listener_.reset();
    os::CallerProgress::runOnLoopThread(
        [this] { pthread_mutex_unlock(&export_table_.ownerPage().liveness_mutex); });
  }
  return attached_peers_.close();
}

}  // namespace moonquake::intranode
