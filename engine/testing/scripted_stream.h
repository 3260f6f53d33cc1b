#pragma once

#include <moonquake/env.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace moonquake::test {

/// One end of a TCP connection, whose bytes the test moves.
struct ScriptedSocket {
  std::string written;
  std::string readable;
  int error = 0;
  bool closed = false;
  Closure on_ready;

  void deliver(std::string_view bytes) {
    readable += bytes;
    if (!closed) Closure{on_ready}();
  }
  void fail(int cause) {
    error = cause;
    deliver({});
  }
};

class ScriptedStream final : public Stream {
 public:
  explicit ScriptedStream(ScriptedSocket& socket) : socket_(socket) {}
  ~ScriptedStream() override { socket_.closed = true; }

  void setHandler(Closure on_ready) override { socket_.on_ready = std::move(on_ready); }
  IoResult read(std::span<const std::span<std::byte>> buffers) override {
    const std::size_t count = std::min(buffers[0].size(), socket_.readable.size());
    std::memcpy(buffers[0].data(), socket_.readable.data(), count);
    socket_.readable.erase(0, count);
    return {count, count == 0 ? socket_.error : 0};
  }
  IoResult write(std::span<const std::span<const std::byte>> buffers) override {
    socket_.written.append(reinterpret_cast<const char*>(buffers[0].data()), buffers[0].size());
    return {buffers[0].size()};
  }

 private:
  ScriptedSocket& socket_;
};

}  // namespace moonquake::test
