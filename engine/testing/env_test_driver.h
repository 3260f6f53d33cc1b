// Helpers for tests of any Env: a running executor with streams on it, driven from the test's
// thread.
#pragma once

#include <gtest/gtest.h>
#include <moonquake/env.h>

#include <array>
#include <atomic>
#include <chrono>
#include <deque>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace moonquake::test {

/// Returns text that does not repeat itself, so that a lost or reordered piece is detected.
inline std::string pattern(std::size_t size) {
  std::string text;
  for (std::size_t i = 0; text.size() < size; ++i) text += std::to_string(i) + "-abcdefghijklmnopq";
  text.resize(size);
  return text;
}

/// Buffers what a test sends on a stream, and collects what arrives. Each read and write uses
/// several buffers, to exercise scatter-gather.
struct TestStream {
  explicit TestStream(std::unique_ptr<Stream> opened) : stream(std::move(opened)) {
    stream->setHandler([this] { pump(); });
  }

  void send(const std::string& text) {
    to_send += text;
    pump();
  }

  void pump() {
    while (reading && error == 0 && readSome()) {
    }
    while (sent < to_send.size() && error == 0 && writeSome()) {
    }
  }

  bool readSome() {
    std::array<char, 40'000> space;
    const std::span<std::byte> all = std::as_writable_bytes(std::span(space));
    const std::array buffers = {all.first(0), all.first(7), all.subspan(7)};
    const IoResult result = stream->read(buffers);
    received.append(space.data(), result.bytes);
    error = result.error;
    return result.bytes > 0;
  }

  bool writeSome() {
    const std::span<const std::byte> all = std::as_bytes(std::span(to_send)).subspan(sent);
    const std::size_t cut = std::min<std::size_t>(all.size(), 5);
    const std::array buffers = {all.first(0), all.first(cut), all.subspan(cut)};
    const IoResult result = stream->write(buffers);
    sent += result.bytes;
    error = result.error;
    blocked = result.bytes == 0 && error == 0;
    return result.bytes > 0;
  }

  std::unique_ptr<Stream> stream;
  std::string to_send;
  std::size_t sent = 0;
  bool blocked = false;
  bool reading = true;
  std::string received;
  int error = 0;
};

/// Runs an executor of the Env under test. Access its streams and listeners only inside `run` and
/// `waitUntil`, or in a simulation.
class EnvTestDriver {
 public:
  /// `idle` must let a little time pass.
  explicit EnvTestDriver(std::shared_ptr<Env> under_test, Closure idle = sleepALittle)
      : env(std::move(under_test)), executor(env->makeExecutor("bench")), idle_(std::move(idle)) {
    executor->start();
  }
  ~EnvTestDriver() { executor->stop(); }

  void run(const Closure& closure) {
    std::atomic<bool> done = false;
    executor->post([&] {
      closure();
      done = true;
    });
    while (!done) idle_();
  }

  bool evaluate(const std::function<bool()>& condition) {
    bool result = false;
    run([&] { result = condition(); });
    return result;
  }

  /// The timeout only turns a hang into a failure.
  [[nodiscard]] bool waitUntil(const std::function<bool()>& condition) {
    const TimePoint limit = env->now() + std::chrono::seconds(20);
    while (env->now() < limit) {
      if (evaluate(condition)) return true;
    }
    return false;
  }

  Address listen(Address address = {"127.0.0.1", 0}, Purpose purpose = Purpose::kData) {
    run([&] {
      const auto accept = [this](std::unique_ptr<Stream> stream) {
        accepted.emplace_back(std::move(stream)).reading = read_accepted;
        accepted.back().pump();
      };
      const Status status = executor->listen(address, purpose, accept, listeners.emplace_back());
      ASSERT_TRUE(status.ok()) << status;
      address.port = listeners.back()->port();
    });
    return address;
  }

  TestStream& connect(const Address& address, const std::string& first_message = "",
                      Purpose purpose = Purpose::kData) {
    run([&] { connected_.emplace_back(executor->connect(address, purpose)).send(first_message); });
    return connected_.back();
  }

  /// Connects to `server`, which listens at `address`. Returns the client's end, then the server's.
  std::pair<TestStream&, TestStream&> connectPair(EnvTestDriver& server, const Address& address,
                                                  Purpose purpose = Purpose::kData) {
    std::size_t before = 0;
    server.run([&] { before = server.accepted.size(); });
    TestStream& caller = connect(address, "", purpose);
    if (!server.waitUntil([&] { return server.accepted.size() > before; })) std::abort();
    return {caller, server.accepted[before]};
  }

  std::shared_ptr<Env> env;
  std::unique_ptr<Executor> executor;
  std::vector<std::unique_ptr<Listener>> listeners;
  std::deque<TestStream> accepted;
  bool read_accepted = true;

 private:
  static void sleepALittle() { std::this_thread::sleep_for(std::chrono::microseconds(100)); }

  Closure idle_;
  std::deque<TestStream> connected_;
};

}  // namespace moonquake::test
