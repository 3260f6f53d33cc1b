#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "engine/control/messages.h"
#include "engine/control/pending_accepts.h"
#include "engine/control/session_keys.h"

namespace moonquake {

/// The control port. It lets through only callers that speak our version and prove the
/// `auth_token`. The rest are told why not, and nothing else. Belongs to the network executor.
class Porch {
 public:
  struct Caller {
    std::unique_ptr<Stream> stream;
    std::optional<Seal> seal;
    std::uint64_t call = 0;
    Hello hello;

    /// Answers the greeting of one that gets no session.
    void sendAway(const Hello::Reply& reply);
  };

  Porch(const Runtime& runtime, std::function<void(Caller)> admit);

  Status open();
  std::uint16_t port() const { return lobby_.port(); }

 private:
  Status hearFirst(std::unique_ptr<Stream> stream, const Frame& frame);
  Status hearKnock(std::unique_ptr<Stream> stream, const Frame& frame);
  Status hearHello(std::unique_ptr<Stream> stream, Frame frame, std::optional<Seal> seal);
  void warnOfShortToken() const;

  const Runtime& runtime_;
  std::function<void(Caller)> admit_;
  Lobby lobby_;
};

}  // namespace moonquake
