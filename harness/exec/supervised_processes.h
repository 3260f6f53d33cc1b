// The command's processes that have asked for a device, and the sockets to them. One thread.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "faultproxy/soft_rdma/preload/supervisor_protocol.h"
#include "harness/exec/command_process.h"

namespace moonquake::exec {

struct Guest {
  std::uint64_t id = 0;
  pid_t pid = 0;
  std::string program{};
  std::optional<harness::Descriptor> reports{};  ///< None once the process has ended.
  std::optional<harness::Descriptor> orders{};
  /// Whether it has been given the faults in force, and so takes those that follow.
  bool admitted = false;
};

class Guests {
 public:
  /// It is called also while an order is being waited for, and so must give none.
  using Listener = std::function<void(Guest&, const preload::Report&)>;

  /// Listens under a new name.
  Guests(const preload::Setup& setup, Listener listener);

  const std::string& name() const { return name_; }
  /// Some may have ended since `listen` last returned.
  std::map<std::uint64_t, Guest>& all() { return guests_; }
  Guest* find(std::uint64_t id);

  /// Waits for something to happen, for no longer than that, and deals with it. False if nothing
  /// did.
  bool listen(Child& child, std::optional<Duration> wait);
  /// Nothing if the process has ended. One that is stopped is waited for, while the child lives.
  preload::Answer order(Child& child, Guest& guest, const preload::Order& order);
  static void answer(const Guest& guest, const preload::Answer& answer);

 private:
  struct Heard {
    bool anything = false;
    bool reply = false;
  };

  Heard poll(Child& child, std::optional<Duration> wait, int reply_fd);
  void accept();
  void read(Guest& guest);

  preload::Setup setup_;
  Listener listener_;
  std::string name_;
  harness::Descriptor door_;
  std::map<std::uint64_t, Guest> guests_;
};

}  // namespace moonquake::exec
