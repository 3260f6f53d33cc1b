// A toy engine on blocking TCP sockets, which shares no code with ours. It keeps the promises,
// until the variable TOY_FLAW names a way to break one. As Mooncake does, it listens on every
// interface and picks its own port.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "bindings/c/include/transfer_engine_c.h"

namespace toy {

using Clock = std::chrono::steady_clock;

inline constexpr auto kTimeout = std::chrono::milliseconds(200);

bool hasFlaw(std::string_view name);

/// A peer, and the one of its registrations that it served when it was opened.
struct Segment {
  std::string name;
  std::uint64_t registration = 0;
};

struct Task {
  transfer_request_t request{};
  Segment segment{};
  Clock::time_point deadline{};
  int status = STATUS_WAITING;
};

class Engine {
 public:
  Engine(const std::string& host, std::uint16_t port);
  ~Engine();

  /// Empty if it could not listen.
  const std::string& name() const { return name_; }
  segment_id_t open(const std::string& name);
  void add(void* address, std::size_t length, bool served);
  void remove(void* address);

  std::shared_ptr<Task> submit(const transfer_request_t& request);
  int statusOf(Task& task);

 private:
  struct Message {
    int opcode = -1;  ///< That asks for the registration.
    std::uint64_t registration = 0;
    std::uint64_t address = 0;
    std::uint64_t length = 0;
    std::uint64_t sent = 0;  ///< On this machine's clock, so that no write lands on a later one.
  };
  struct Buffer {
    std::size_t length = 0;
    std::uint64_t registration = 0;  ///< 0 unless it is served.
  };

  const Buffer* find(std::uint64_t address, std::size_t length) const;
  /// Gives the peer's answer, which is 0 for any failure. `data` is what is written or read.
  std::uint64_t ask(const std::string& peer, const Message& message, std::vector<char>& data,
                    bool patient);
  void send();
  void accept();
  void serve(int connection);

  std::string name_;
  int listener_;
  std::mutex mutex_;
  std::condition_variable submitted_;
  bool closing_ = false;
  std::set<int> sockets_;
  std::map<std::uint64_t, Buffer> buffers_;
  std::uint64_t served_ = 0;
  std::map<std::uint64_t, std::uint64_t> last_sent_;  ///< By address.
  std::vector<Segment> segments_;
  std::deque<std::shared_ptr<Task>> queue_;
  std::list<std::thread> servers_;
  std::thread acceptor_;
  std::thread sender_;
};

}  // namespace toy
