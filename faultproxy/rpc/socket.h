// The framed byte stream between the harness and another process. It is a Unix socket or a
// launcher's pipes, so no fault affects it. One thread may send while another receives.
#pragma once

#include <moonquake/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

namespace moonquake::rpc {

struct Frame {
  enum class Kind : std::uint8_t {
    // The harness sends these.
    kCall,         ///< A call to the process. It gets a reply if it has an id.
    kHostCall,     ///< A call to the agent on a live node's host.
    kUpcallReply,  ///< The reply to a kQuery or a kPausingNotice.
    // The harness receives these.
    kReply,
    kNotice,
    kQuery,  ///< An upcall whose thread waits for the result.
    /// A notice whose thread waits until the faults that it triggers have been injected.
    kPausingNotice,
    kExited,  ///< The process has closed its end.
  };

  Kind kind{};
  std::uint8_t method = 0;
  std::uint32_t id = 0;
  std::string body{};

  auto fields() { return std::tie(kind, method, id, body); }
};

/// It owns neither of its descriptors.
class Socket {
 public:
  /// Any kind of descriptor will do, but a closed pipe raises SIGPIPE.
  Socket(int in, int out) : in_(in), out_(out) {}
  /// If a program closes the socket and opens a file with its number, the file is left alone.
  explicit Socket(int socket) : Socket(socket, socket) {}

  int input() const { return in_; }

  /// This blocks. Returns false if the other end has closed, which `receive` also reports.
  bool send(const Frame& frame) const;
  /// Works like `send`, for a socket only, but receives while it is blocked, so that the two ends
  /// cannot deadlock.
  void sendWhileReceiving(const Frame& frame);

  /// Waits up to `timeout`, and returns whether `receive` would then return at once.
  bool readable(Duration timeout) const;
  bool hasUnread() const { return consumed_ < received_.size(); }
  /// Does one read. Returns false at the end of the input.
  bool receive();
  /// Returns the next frame that has been received completely, if there is one.
  std::optional<Frame> nextFrame();
  /// Whether the next bytes cannot be a frame, as when a program has written to the descriptor.
  bool corrupt() const;
  /// Blocks until there is a frame. Returns nothing if the input has ended or is corrupt.
  std::optional<Frame> waitForFrame();
  /// Discards the input up to the end of the first line that contains `marker`, and returns the
  /// rest of that line. Returns nothing if there is no such line yet.
  std::optional<std::string> takeLineAfter(std::string_view marker);

 private:
  bool isSocket() const { return in_ == out_; }
  std::string_view unread() const { return std::string_view(received_).substr(consumed_); }

  int in_;
  int out_;
  std::string
      chunk_;  ///< It is not on the stack, since a program's thread may have little of that.
  std::string received_;
  std::size_t consumed_ = 0;
};

}  // namespace moonquake::rpc
