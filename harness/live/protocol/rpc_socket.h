// The harness's channel to a node. It is a socket pair or a launcher's pipes, so no fault touches
// it. One thread may send while another receives.
#pragma once

#include <moonquake/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

namespace moonquake::live {

struct Frame {
  enum class Kind : std::uint8_t {
    // From the harness.
    kCall,      ///< To the node's process. With an id, it gets a reply.
    kHostCall,  ///< To the agent on the node's host.
    kAnswer,    ///< To a question or a hold.
    // To the harness.
    kReply,
    kNews,
    kQuestion,  ///< A thread of the node waits for the answer.
    kHold,      ///< News, whose thread waits until the faults that it sets off have struck.
    kGone,      ///< The node's process has closed its end.
  };

  Kind kind{};
  std::uint8_t method = 0;
  std::uint32_t id = 0;
  std::string body{};

  auto fields() { return std::tie(kind, method, id, body); }
};

/// It owns neither descriptor.
class Channel {
 public:
  Channel(int in, int out) : in_(in), out_(out) {}
  explicit Channel(int socket) : Channel(socket, socket) {}

  int input() const { return in_; }

  /// Blocks. If the other end has gone, the frame is dropped, and `receive` tells.
  void send(const Frame& frame) const;
  /// The same for a socket, but it receives while it waits, so two ends never wait for each other.
  void sendReceiving(const Frame& frame);

  /// Whether `receive` would return at once, by the end of that time.
  bool readable(Duration within) const;
  /// Reads once. False at the end of the input.
  bool receive();
  /// The next of the frames that have been received whole.
  std::optional<Frame> take();
  /// Blocks for it. None at the end of the input.
  std::optional<Frame> await();
  /// Drops what has been received up to the end of the line that has `mark`, and gives what follows
  /// the mark there. None if there is no such line yet.
  std::optional<std::string> takeLineAfter(std::string_view mark);

 private:
  int in_;
  int out_;
  std::string received_;
  std::size_t taken_ = 0;
};

}  // namespace moonquake::live
