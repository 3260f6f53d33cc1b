#include "engine/transports/intranode/target/region_exporter.h"

#include "engine/platform/os/caller_progress.h"
#include "engine/platform/os/unix_socket.h"
#include "engine/util/text/errno_text.h"

namespace moonquake::nearby {

Lender::Lender(const Runtime& runtime, Reception& reception)
    : runtime_(runtime), guests_(runtime, listings_) {
  reception.serve<Attach>(lifetime_, [this](Visitor& visitor, const Attach& request, Empty&) {
    os::Socket socket = door_ ? door_->take(request.ticket) : os::Socket();
    if (!socket) return Status::NotFound("nobody has brought that ticket to its Unix socket");
    return guests_.admit(visitor, request.connection, std::move(socket));
  });
  reception.serve<Borrow>(lifetime_,
                          [this](Visitor& visitor, const Borrow& request, Borrow::Reply& reply) {
                            return answer(visitor, request, reply);
                          });
}

void Lender::lend(TransportType transport, const Lifetime& owner, LoanHandler handler) {
  handlers_.insert_or_assign(transport, Handler{owner.witness(), std::move(handler)});
}

DoorAddress Lender::door() {
  if (listings_.empty()) return {};
  if (door_) {
    door_->gather();  // Or strangers could fill its backlog for good.
  } else if (const Status status = openDoor(); !status.ok()) {
    door_.reset();
    runtime_.reporter.log(std::exchange(warned_, true) ? LogLevel::kDebug : LogLevel::kWarning,
                          "no memory is shared with this host's engines: " + status.message());
    return {};
  }
  DoorAddress address = door_->address();
  address.probe = os::referTo(listings_.fd());
  return address;
}

Status Lender::openDoor() {
  door_.emplace(runtime_.env, runtime_.network, runtime_.settings.control_timeout);
  if (Status status = door_->open(); !status.ok()) return status;
  int error = 0;
  os::Relief::onOwnThread([&] { error = pthread_mutex_trylock(&listings_.board().pulse); });
  if (error != 0) return Status::Unavailable("cannot lock a robust mutex: " + errorText(error));
  return {};
}

Status Lender::answer(Visitor& visitor, const Borrow& request, Borrow::Reply& reply) {
  const os::Socket* socket = guests_.socketOf(visitor, request.connection);
  if (socket == nullptr) return Status::InvalidArgument("the session has no such connection");
  const auto handler = handlers_.find(request.transport);
  if (handler == handlers_.end() || !handler->second.owner.alive()) {
    return Status::NotImplemented("the target does not have that transport");
  }
  Loan loan;
  Status status = handler->second.handle(request, loan);
  if (status.code() == Status::Code::kNotFound) return {};
  if (status.ok() && loan.fd >= 0) status = os::sendDescriptor(*socket, loan.fd);
  if (!status.ok()) return status;
  visitor.grant(request.region);
  reply = {true, loan.fd >= 0, std::move(loan.terms)};
  return {};
}

Status Lender::close() {
  if (door_) {
    door_.reset();
    os::Relief::onOwnThread([this] { pthread_mutex_unlock(&listings_.board().pulse); });
  }
  return guests_.close();
}

}  // namespace moonquake::nearby
