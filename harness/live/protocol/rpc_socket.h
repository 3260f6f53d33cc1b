// The framed byte stream between the harness and a node. It is a socket pair or a launcher's pipes,
// so no fault affects it. One thread may send while another receives.
#pragma once

#include <moonquake/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

namespace moonquake::live {

struct RpcFrame {
  enum class Kind : std::uint8_t {
    // The harness sends these.
    kCall,         ///< A call to the node's process. It gets a reply if it has an id.
    kHostCall,     ///< A call to the agent on the node's host.
    kUpcallReply,  ///< The reply to a kQuery or a kPausingNotice.
    // The harness receives these.
    kReply,
    kNotice,
    kQuery,  ///< An upcall whose thread waits for the result.
    /// A notice whose thread waits until the faults that it triggers have been injected.
    kPausingNotice,
    kExited,  ///< The node's process has closed its end.
  };

  Kind kind{};
  std::uint8_t method = 0;
  std::uint32_t id = 0;
  std::string body{};

  auto fields() { return std::tie(kind, method, id, body); }
};

/// It owns neither of its descriptors.
class RpcSocket {
 public:
  RpcSocket(int in, int out) : in_(in), out_(out) {}
  explicit RpcSocket(int socket) : RpcSocket(socket, socket) {}

  int input() const { return in_; }

  /// This blocks. If the other end has closed, the frame is dropped, and `receive` reports that.
  void send(const RpcFrame& frame) const;
  /// Works like `send`, for a socket only, but receives while it is blocked, so that the two ends
  /// cannot deadlock.
  void sendWhileReceiving(const RpcFrame& frame);

  /// Waits up to `timeout`, and returns whether `receive` would then return at once.
  bool readable(Duration timeout) const;
  /// Does one read. Returns false at the end of the input.
  bool receive();
  /// Returns the next frame that has been received completely, if there is one.
  std::optional<RpcFrame> nextFrame();
  /// Blocks until there is a frame. Returns nothing at the end of the input.
  std::optional<RpcFrame> waitForFrame();
  /// Discards the input up to the end of the first line that contains `marker`, and returns the
  /// rest of that line. Returns nothing if there is no such line yet.
  std::optional<std::string> takeLineAfter(std::string_view marker);

 private:
  int in_;
  int out_;
  std::string received_;
  std::size_t consumed_ = 0;
};

}  // namespace moonquake::live
