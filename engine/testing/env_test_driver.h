// For tests of any Env: a running executor with streams on it, driven from the test's own thread.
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

/// Text in which no stretch repeats nearby, so that a lost or reordered piece shows.
inline std::string pattern(std::size_t size) {
  std::string text;
  for (std::size_t i = 0; text.size() < size; ++i) text += std::to_string(i) + "-abcdefghijklmnopq";
  text.resize(size);
  return text;
}

/// Writes all that it is told to say and reads all that comes, in several buffers at a time.
struct Talker {
  explicit Talker(std::unique_ptr<Stream> opened) : stream(std::move(opened)) {
    stream->setHandler([this] { pump(); });
  }

  void say(const std::string& text) {
    to_say += text;
    pump();
  }

  void pump() {
    while (reading && error == 0 && readSome()) {
    }
    while (said < to_say.size() && error == 0 && writeSome()) {
    }
  }

  bool readSome() {
    std::array<char, 40'000> space;
    const std::span<std::byte> all = std::as_writable_bytes(std::span(space));
    const std::array buffers = {all.first(0), all.first(7), all.subspan(7)};
    const IoResult result = stream->read(buffers);
    heard.append(space.data(), result.bytes);
    error = result.error;
    return result.bytes > 0;
  }

  bool writeSome() {
    const std::span<const std::byte> all = std::as_bytes(std::span(to_say)).subspan(said);
    const std::size_t cut = std::min<std::size_t>(all.size(), 5);
    const std::array buffers = {all.first(0), all.first(cut), all.subspan(cut)};
    const IoResult result = stream->write(buffers);
    said += result.bytes;
    error = result.error;
    blocked = result.bytes == 0 && error == 0;
    return result.bytes > 0;
  }

  std::unique_ptr<Stream> stream;
  std::string to_say;
  std::size_t said = 0;
  bool blocked = false;
  bool reading = true;
  std::string heard;
  int error = 0;
};

/// Touch its talkers and listeners only within `run` and `until`, or in a simulation.
class Bench {
 public:
  /// `idle` lets a little time pass.
  explicit Bench(std::shared_ptr<Env> under_test, Closure idle = sleepALittle)
      : env(std::move(under_test)), executor(env->makeExecutor("bench")), idle_(std::move(idle)) {
    executor->start();
  }
  ~Bench() { executor->stop(); }

  void run(const Closure& closure) {
    std::atomic<bool> done = false;
    executor->post([&] {
      closure();
      done = true;
    });
    while (!done) idle_();
  }

  bool holds(const std::function<bool()>& condition) {
    bool result = false;
    run([&] { result = condition(); });
    return result;
  }

  /// The limit only turns a hang into a failure.
  [[nodiscard]] bool until(const std::function<bool()>& condition) {
    const TimePoint limit = env->now() + std::chrono::seconds(20);
    while (env->now() < limit) {
      if (holds(condition)) return true;
    }
    return false;
  }

  Address listen(Address address = {"127.0.0.1", 0}, Purpose purpose = Purpose::kData) {
    run([&] {
      const auto accept = [this](std::unique_ptr<Stream> stream) {
        accepted.emplace_back(std::move(stream)).reading = accepted_read;
        accepted.back().pump();
      };
      const Status status = executor->listen(address, purpose, accept, listeners.emplace_back());
      ASSERT_TRUE(status.ok()) << status;
      address.port = listeners.back()->port();
    });
    return address;
  }

  Talker& connect(const Address& address, const std::string& greeting = "",
                  Purpose purpose = Purpose::kData) {
    run([&] { dialled_.emplace_back(executor->connect(address, purpose)).say(greeting); });
    return dialled_.back();
  }

  /// Both ends of a new connection to `server`, which listens at `address`: the caller's first.
  std::pair<Talker&, Talker&> pair(Bench& server, const Address& address,
                                   Purpose purpose = Purpose::kData) {
    std::size_t before = 0;
    server.run([&] { before = server.accepted.size(); });
    Talker& caller = connect(address, "", purpose);
    if (!server.until([&] { return server.accepted.size() > before; })) std::abort();
    return {caller, server.accepted[before]};
  }

  std::shared_ptr<Env> env;
  std::unique_ptr<Executor> executor;
  std::vector<std::unique_ptr<Listener>> listeners;
  std::deque<Talker> accepted;
  bool accepted_read = true;

 private:
  static void sleepALittle() { std::this_thread::sleep_for(std::chrono::microseconds(100)); }

  Closure idle_;
  std::deque<Talker> dialled_;
};

}  // namespace moonquake::test
