// What the kernels of two hosts do for one stream. It goes on by itself while either process is
// frozen, and for as long as it has something to deliver after both have let go.
#pragma once

#include <moonquake/env.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "harness/sim/link_direction.h"
#include "harness/sim/ring_queue.h"

namespace moonquake::sim {

class Connection;

/// One end of a connection. `read` and `write` are those of `Stream`.
class Socket {
 public:
  Socket(Connection& connection, Port& port, Socket& peer, Port& peer_port, Random random);

  IoResult read(std::span<const std::span<std::byte>> buffers);
  IoResult write(std::span<const std::span<const std::byte>> buffers);

  /// Told only when a call has said "would block" and is now worth repeating: the least that
  /// `Stream` promises, so that a user who counts on more is found out.
  void onReady(Closure handler) { on_ready_ = std::move(handler); }

  /// As destroying a `Stream`. The socket may be gone when this returns.
  void close();

 private:
  friend class Connection;

  enum class State : std::uint8_t { kClosed, kConnecting, kOpen };

  struct Segment {
    enum class Kind : std::uint8_t { kConnect, kAccept, kData, kEnd, kReset };

    Kind kind = Kind::kData;
    std::size_t size = 0;
    std::unique_ptr<std::byte[]> bytes{};
  };

  void send(Segment segment);
  void sendReset();
  void receive(Segment segment);
  void answerConnect();
  std::size_t take(std::span<std::byte> buffer);
  std::size_t perhapsFewer(std::size_t bytes);
  IoResult fail(int error);
  void wake(bool& waiting);

  Connection& connection_;
  Port& port_;
  Socket& peer_;
  Random random_;
  Lane lane_;
  Fifo<Segment> outbox_;  ///< What the lane is carrying.
  Fifo<Segment> inbox_;
  std::size_t inbox_offset_ = 0;  ///< Into its first segment.
  std::size_t inbox_bytes_ = 0;
  std::size_t window_;  ///< How much more may be written before the peer reads.
  State state_ = State::kClosed;
  bool peer_ended_ = false;
  bool reset_sent_ = false;
  bool outbox_data_lost_ = false;  ///< A reset has dropped the bytes that awaited retransmission.
  int reset_error_ = 0;            ///< Set once the peer has refused or reset.
  int final_error_ = 0;            ///< Set once the user has been told.
  bool reader_waits_ = false;
  bool writer_waits_ = false;
  Closure on_ready_;
};

class Connection {
 public:
  struct Setup {
    std::uint64_t id = 0;  ///< For the trace.
    Port& client;
    Port& server;
    Traffic traffic = Traffic::kControl;
    Random random;
    /// Offers the server's end to whatever listens when the request gets there. False refuses.
    std::function<bool(Socket&)> accept;
    /// Destroys the connection, once nothing more can happen to it.
    Closure discard;
  };

  /// Starts connecting.
  Connection(Room& room, Setup setup);

  Socket& client() { return client_; }
  /// Resets both ends and loses what is on its way, if it is open and the rule selects it.
  bool cut(const Rule& where);

 private:
  friend class Socket;

  void discardIfOver();

  Room& room_;
  Setup setup_;
  Socket client_;
  Socket server_;
};

}  // namespace moonquake::sim
