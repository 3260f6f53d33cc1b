#pragma once

#include <string>

#include "engine/control/control_path.h"
#include "engine/transports/stream/message_stream.h"

namespace moonquake::stream {

/// Carries a session's control stream on one of its data streams, in kControl messages.
/// Belongs to the network executor.
class StreamControlPath final : public ControlPath {
 public:
  static constexpr std::size_t kMaxChunkBytes = 16 << 10;

  explicit StreamControlPath(MessageStream& messages) : messages_(messages) {}

  /// The connection passes on its two callbacks for each kControl message.
  bool onHeader(const MessageHeader& header) {
    if (header.length > kMaxChunkBytes) return false;
    incoming_.resize(header.length);
    messages_.receiveInto(std::as_writable_bytes(std::span(incoming_)));
    return true;
  }
  void onMessage() { onChunk(incoming_); }

  /// It queues one chunk at a time. The peer's answer to that one brings on the next.
  std::size_t maxChunkBytes() const override {
    return messages_.sentBytes() < outgoing_end_ ? 0 : kMaxChunkBytes;
  }

  void sendChunk(std::string_view chunk) override {
    outgoing_ = chunk;
    outgoing_end_ =
        messages_.queue({MessageOp::kControl, static_cast<std::uint32_t>(outgoing_.size())},
                        std::as_bytes(std::span(outgoing_)));
    messages_.flush();
  }

 private:
  MessageStream& messages_;
  std::string incoming_;
  std::string outgoing_;
  std::uint64_t outgoing_end_ = 0;  ///< The offset in the connection at which `outgoing_` ends.
};

}  // namespace moonquake::stream
