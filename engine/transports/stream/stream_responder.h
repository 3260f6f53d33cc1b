#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/control/server_session.h"
#include "engine/transports/common/builtin_transport.h"
#include "engine/transports/stream/message_stream.h"
#include "engine/transports/stream/stream_control_path.h"
#include "engine/util/address_range.h"

namespace moonquake::stream {

/// The target's end of a data connection over a byte stream. It checks every request against the
/// registration that it names, and every write against its expiry. Belongs to the network executor.
class StreamResponder final : public InboundConnection, private MessageStream::Delegate {
 public:
  StreamResponder(const EngineRuntime& runtime, BuiltinTransport& transport, ServerSession& session,
                  std::uint64_t id, std::unique_ptr<Stream> stream, const ChallengeOrProof& proof);

  TransportType transport() const override { return transport_.type(); }
  bool mayAccess(std::uint64_t region) const override;

 private:
  bool onHeader(const MessageHeader& request) override;
  void onMessage(const MessageHeader& request) override;
  void onStreamError(int error, const std::string& why) override;
  /// Completes `extents_` for the request. Returns false if they do not add up to it.
  bool matchExtents(const MessageHeader& request);
  MessageOp validate(const MessageHeader& request) const;

  const EngineRuntime& runtime_;
  BuiltinTransport& transport_;
  ServerSession& session_;
  const std::uint64_t id_;
  MessageOp response_op_{};            ///< The response to the request that is being received.
  std::vector<AddressRange> extents_;  ///< That request's ranges. It is empty between requests.
  std::optional<std::uint64_t> writing_to_;
  const GaugeContribution stream_gauge_{runtime_.reporter.counters().tcp_streams,
                                        transport_.type() == TCP ? 1U : 0U};
  MessageStream stream_;
  StreamControlPath control_path_{stream_};
};

}  // namespace moonquake::stream
