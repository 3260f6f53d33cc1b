#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "engine/control/control_server.h"
#include "engine/transports/intranode/target/attached_peers.h"
#include "engine/transports/intranode/target/export_table.h"
#include "engine/transports/intranode/target/fd_listener.h"

namespace moonquake::nearby {

/// What a transport hands over for one registration.
struct Loan {
  Terms terms;
  int fd = -1;  ///< Passed on if there is one. The transport keeps it.
};

/// The engine as the owner of memory that its neighbours, the engines on its host, copy to and from
/// by themselves. It opens nothing until a registration is listed. Belongs to the network executor,
/// but for `listings`.
class Lender {
 public:
  /// NotFound means that the registration is gone, or is not for peers.
  using LoanHandler = std::function<Status(const Borrow& request, Loan& loan)>;

  Lender(const Runtime& runtime, Reception& reception);

  /// Answers for one transport, for as long as `owner` lives.
  void lend(TransportType transport, const Lifetime& owner, LoanHandler handler);
  /// Whether this engine has a transport that could borrow, too.
  bool inUse() const { return !handlers_.empty(); }

  Listings& listings() { return listings_; }

  /// For a description. Empty while nothing is listed.
  DoorAddress door();
  Guests& guests() { return guests_; }

  /// Every session has ended. Neighbours then take this engine for dead. It blocks and fails as
  /// `Guests::close` does.
  Status close();

 private:
  struct Handler {
    Lifetime::Witness owner;
    LoanHandler handle;
  };

  Status openDoor();
  Status answer(Visitor& visitor, const Borrow& request, Borrow::Reply& reply);

  const Runtime& runtime_;
  Listings listings_;
  std::map<TransportType, Handler> handlers_;
  std::optional<Door> door_;  ///< While there is one, the network thread holds the pulse.
  bool warned_ = false;
  Guests guests_;
  Lifetime lifetime_;
};

}  // namespace moonquake::nearby
