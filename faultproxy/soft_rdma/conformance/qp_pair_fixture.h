// For tests: two connected ends, and what came of the work between them, as one line of text.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "faultproxy/soft_rdma/conformance/qp_fixture.h"

namespace moonquake::soft::testing {

using namespace std::chrono_literals;

/// Two devices that reach each other, and a way to let time pass for them.
struct Devices {
  Verbs& a;
  std::string a_name;
  Verbs& b;
  std::string b_name;
  std::function<void(Duration)> wait;
};

/// `a` is the requester and `b` the responder. Both start in RTS, and `a`'s buffer has the pattern.
class Rig {
 public:
  explicit Rig(const Devices& devices, const Settings& settings = {})
      : a(devices.a, devices.a_name, settings),
        b(devices.b, devices.b_name, settings),
        wait(devices.wait) {
    a.peer = &b;
    b.peer = &a;
    a.climbTo(IBV_QPS_RTS);
    b.climbTo(IBV_QPS_RTS);
    a.fill();
  }

  /// As `End::work`, and a read finds the pattern in `b`'s buffer rather than `a`'s.
  Work work(ibv_wr_opcode opcode, std::uint32_t length, std::uint64_t id = 1,
            std::size_t offset = 0) {
    if (opcode == IBV_WR_RDMA_READ && destination_ == &b) {
      std::swap_ranges(a.buffer.begin(), a.buffer.end(), b.buffer.begin());
      destination_ = &a;
    }
    return a.work(opcode, length, id, offset);
  }

  /// Writes of 64 bytes each, side by side, with ids from 1.
  std::vector<Work> writes(int count) {
    std::vector<Work> list;
    list.reserve(count);
    for (int i = 0; i < count; ++i) list.push_back(work(IBV_WR_RDMA_WRITE, 64, i + 1, i * 64));
    return list;
  }

  /// The bytes of the destination that have changed.
  std::size_t moved() const {
    const std::vector<std::uint8_t>& bytes = destination_->buffer;
    return bytes.size() - std::count(bytes.begin(), bytes.end(), 0);
  }

  /// Waits up to `patience` for a send completion, and then until no more come. The line has the
  /// completions of `a`'s send queue and `b`'s receive queue, the bytes moved, the QPs' states, and
  /// each end's events: "sent[1:OK] received[100:OK] moved=64 RTS/RTS".
  std::string outcome(Duration patience = 3s) {
    std::string sent;
    for (Duration waited{}; sent.empty() && waited < patience; waited += 1ms) {
      wait(1ms);
      sent = drain(a, a.send_cq);
    }
    for (std::string more = "?"; !more.empty() && !sent.ends_with("broken"); append(sent, more)) {
      wait(kQuiet);
      more = drain(a, a.send_cq);
    }
    std::string line = bracket("sent", sent);
    append(line, bracket("received", drain(b, b.recv_cq)));
    append(line, "moved=" + std::to_string(moved()));
    append(line, stateOf(a) + "/" + stateOf(b));
    append(line, bracket("a", a.takeEvents()));
    append(line, bracket("b", b.takeEvents()));
    return line;
  }

  std::string run(std::vector<Work> list, Duration patience = 3s) {
    std::string line = a.tryPost(std::move(list));
    append(line, outcome(patience));
    return line;
  }

  std::string drain(End& end, ibv_cq* cq) const {
    std::string list;
    ibv_wc wc{};
    int polled = 0;
    while ((polled = end.verbs.pollCq(cq, 1, &wc)) == 1) append(list, describe(wc));
    if (polled < 0) append(list, "broken");
    return list;
  }

  End a;
  End b;
  std::function<void(Duration)> wait;
  /// Adds each successful completion's opcode, length and flags.
  bool detailed = false;

 private:
  static constexpr Duration kQuiet = 100ms;

  static std::string bracket(const std::string& name, const std::string& list) {
    return list.empty() ? "" : name + "[" + list + "]";
  }

  static std::string stateOf(const End& end) {
    return end.qp == nullptr ? "gone" : nameOf(end.state());
  }

  std::string describe(const ibv_wc& wc) const {
    std::string text = std::to_string(wc.wr_id) + ":" + nameOf(wc.status);
    if (!detailed || wc.status != IBV_WC_SUCCESS) return text;
    text += " " + nameOf(wc.opcode) + " " + std::to_string(wc.byte_len);
    if ((wc.wc_flags & IBV_WC_WITH_IMM) != 0) text += " imm=" + std::to_string(wc.imm_data);
    if ((wc.wc_flags & IBV_WC_GRH) != 0) text += " GRH";
    return text;
  }

  End* destination_ = &b;
};

}  // namespace moonquake::soft::testing
