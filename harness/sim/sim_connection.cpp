#include "harness/sim/sim_connection.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "harness/sim/simulation.h"

namespace moonquake::sim {
namespace {

constexpr std::size_t kLargestSegment = std::size_t{64} << 10;
constexpr std::size_t kHeaderBytes = 66;    // Ethernet, IPv4, and TCP with timestamps.
constexpr std::size_t kPacketBytes = 8948;  // With jumbo frames.

template <typename Byte>
std::size_t totalSize(std::span<const std::span<Byte>> buffers) {
  std::size_t total = 0;
  for (const std::span<Byte> buffer : buffers) total += buffer.size();
  return total;
}

}  // namespace

Socket::Socket(Connection& connection, Port& port, Socket& peer, Port& peer_port, Random random)
    : connection_(connection),
      port_(port),
      peer_(peer),
      random_(random),
      lane_(connection.room_, port, peer_port, connection.setup_.traffic, random.fork("lane"),
            [this](const Rules::Fate&) {
              Segment segment = outbox_.pop();
              const bool lost = outbox_data_lost_ && segment.kind == Segment::Kind::kData;
              if (!lost) peer_.receive(std::move(segment));
              connection_.discardIfOver();
            }),
      window_(connection.room_.options().socket_buffer) {}

IoResult Socket::read(std::span<const std::span<std::byte>> buffers) {
  if (final_error_ != 0) return fail(final_error_);
  if (inbox_bytes_ == 0) {
    if (peer_ended_) return fail(EPIPE);
    if (reset_error_ != 0) return fail(reset_error_);
    reader_waits_ = true;
    return {};
  }

  const std::size_t size = perhapsFewer(std::min(inbox_bytes_, totalSize(buffers)));
  std::size_t left = size;
  for (std::span<std::byte> buffer : buffers) {
    buffer = buffer.first(std::min(left, buffer.size()));
    left -= buffer.size();
    while (!buffer.empty()) buffer = buffer.subspan(take(buffer));
  }
  Room& room = connection_.room_;
  room.trace().add(port_.name, "stream.read", {connection_.setup_.id, size});

  // As a kernel does, wake the writer only once there is room for a fair amount.
  peer_.window_ += size;
  if (peer_.window_ >= room.options().socket_buffer / 4) peer_.wake(peer_.writer_waits_);
  return {.bytes = size};
}

IoResult Socket::write(std::span<const std::span<const std::byte>> buffers) {
  if (final_error_ != 0) return fail(final_error_);
  if (reset_error_ != 0) return fail(reset_error_);
  if (state_ == State::kConnecting || window_ == 0) {
    writer_waits_ = true;
    return {};
  }

  const std::size_t size = perhapsFewer(std::min({totalSize(buffers), window_, kLargestSegment}));
  Segment segment{.size = size, .bytes = std::make_unique_for_overwrite<std::byte[]>(size)};
  std::size_t filled = 0;
  for (const std::span<const std::byte> buffer : buffers) {
    const std::size_t part = std::min(buffer.size(), size - filled);
    std::copy_n(buffer.data(), part, segment.bytes.get() + filled);
    filled += part;
  }
  window_ -= size;
  send(std::move(segment));
  return {.bytes = size};
}

void Socket::close() {
  connection_.room_.trace().add(port_.name, "stream.close", {connection_.setup_.id});
  const bool dialled_for_data =
      this == &connection_.client_ && connection_.setup_.traffic == Traffic::kTcp;
  if (reset_error_ == 0 && (dialled_for_data || inbox_bytes_ > 0)) {
    // What a partition stalls is still in this kernel. What a hold or a delay keeps has left it.
    outbox_data_lost_ = connection_.room_.rules().partitions(lane_.path());
    sendReset();
  } else if (reset_error_ == 0) {
    send({.kind = Segment::Kind::kEnd});
  }
  state_ = State::kClosed;
  on_ready_ = nullptr;
  inbox_ = {};
  connection_.discardIfOver();
}

void Socket::send(Segment segment) {
  lane_.send(segment.size + kHeaderBytes, 1 + segment.size / kPacketBytes);
  outbox_.push(std::move(segment));
}

void Socket::sendReset() {
  if (!std::exchange(reset_sent_, true)) send({.kind = Segment::Kind::kReset});
}

void Socket::receive(Segment segment) {
  connection_.room_.trace().add(
      port_.name, "stream.receive",
      {connection_.setup_.id, static_cast<std::uint64_t>(segment.kind), segment.size});
  if (reset_error_ != 0) return;
  if (state_ == State::kClosed) {
    if (segment.kind == Segment::Kind::kConnect) answerConnect();
    if (segment.kind == Segment::Kind::kData) sendReset();
    return;
  }

  switch (segment.kind) {
    case Segment::Kind::kConnect:
    case Segment::Kind::kAccept:
      state_ = State::kOpen;
      return wake(writer_waits_);
    case Segment::Kind::kData:
      inbox_bytes_ += segment.size;
      inbox_.push(std::move(segment));
      return wake(reader_waits_);
    case Segment::Kind::kEnd:
      peer_ended_ = true;
      return wake(reader_waits_);
    case Segment::Kind::kReset:
      reset_error_ = state_ == State::kConnecting ? ECONNREFUSED : ECONNRESET;
      wake(reader_waits_);
      return wake(writer_waits_);
  }
}

void Socket::answerConnect() {
  if (!connection_.setup_.accept(*this)) return sendReset();
  state_ = State::kOpen;
  send({.kind = Segment::Kind::kAccept});
}

// Moves bytes from the inbox's first segment, and says how many.
std::size_t Socket::take(std::span<std::byte> buffer) {
  const Segment& segment = inbox_.front();
  const std::size_t size = std::min(buffer.size(), segment.size - inbox_offset_);
  std::copy_n(segment.bytes.get() + inbox_offset_, size, buffer.data());
  inbox_bytes_ -= size;
  inbox_offset_ += size;
  if (inbox_offset_ == segment.size) {
    inbox_.pop();
    inbox_offset_ = 0;
  }
  return size;
}

// One call in eight is cut short. Half the cuts fall in the first few bytes, where headers are.
std::size_t Socket::perhapsFewer(std::size_t bytes) {
  const std::uint64_t lot = random_.below(16);
  if (lot >= 2 || bytes <= 1) return bytes;
  return random_.between(1, lot == 0 ? bytes : std::min<std::size_t>(bytes, 32));
}

IoResult Socket::fail(int error) {
  final_error_ = error;
  return {.error = error};
}

void Socket::wake(bool& waiting) {
  if (std::exchange(waiting, false) && on_ready_) on_ready_();
}

Connection::Connection(Room& room, Setup setup)
    : room_(room),
      setup_(std::move(setup)),
      client_(*this, setup_.client, server_, setup_.server, setup_.random.fork("client")),
      server_(*this, setup_.server, client_, setup_.client, setup_.random.fork("server")) {
  client_.state_ = Socket::State::kConnecting;
  client_.send({.kind = Socket::Segment::Kind::kConnect});
}

bool Connection::cut(const Rule& where) {
  const auto open = [](const Socket& end) {
    return end.state_ == Socket::State::kOpen && end.reset_error_ == 0;
  };
  const Path path{setup_.client.place, setup_.server.place, setup_.traffic};
  if (!open(client_) || !open(server_) || !selects(where, path)) return false;
  room_.trace().add("network", "stream.cut", {setup_.id});
  for (Socket* end : {&client_, &server_}) {
    end->reset_error_ = ECONNRESET;
    end->wake(end->reader_waits_);
    end->wake(end->writer_waits_);
  }
  return true;
}

void Connection::discardIfOver() {
  const auto over = [](const Socket& end) {
    return end.state_ == Socket::State::kClosed && end.lane_.idle();
  };
  if (over(client_) && over(server_)) std::exchange(setup_.discard, nullptr)();
}

}  // namespace moonquake::sim
