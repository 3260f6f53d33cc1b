// What a request costs among many registrations or peers, beside what it costs with one.
#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "harness/bench/batch_timer.h"
#include "harness/bench/case_errors.h"
#include "harness/bench/probe/peer_fleet.h"
#include "harness/bench/probe/probes.h"

namespace moonquake::bench {
namespace {

/// Of many registrations, requests go to this many, evenly spaced: too many for a cache of the
/// last hit to hide the look-up.
constexpr std::uint64_t kBusyRegistrations = 1024;

/// Batches of TCP writes, which are sent in turn.
class Rota {
 public:
  Rota(Holder& holder, const Case& what) : holder_(holder), case_(what) {}

  /// Adds a batch for a buffer at each of these offsets, which are the same at both ends.
  void add(const Crowd::Member& member, const std::vector<std::uint64_t>& offsets) {
    SegmentID segment = 0;
    insist(holder_.engine().openSegment(segment, member.name), "opening a peer");
    for (std::uint64_t i = 0; i < offsets.size() || i % case_.batch != 0; ++i) {
      if (i % case_.batch == 0) batches_.emplace_back();
      const std::uint64_t offset = offsets[i % offsets.size()];
      std::memset(holder_.base() + offset, markOf(offset), case_.size);
      batches_.back().push_back({.opcode = Request::WRITE,
                                 .source = holder_.base() + offset,
                                 .target_id = segment,
                                 .target_offset = member.address + offset,
                                 .length = case_.size,
                                 .transport_hint = TCP});
    }
  }

  /// Sends each once, and from then on only the first so many.
  void connect(std::size_t busy) {
    for (const std::vector<Request>& batch : batches_) send(batch);
    batches_.resize(std::min(busy, batches_.size()));
  }

  std::uint64_t run(Duration time) {
    const auto end = std::chrono::steady_clock::now() + time;
    const std::uint64_t before = sent_;
    do {
      send(batches_[sent_++ % batches_.size()]);
    } while (std::chrono::steady_clock::now() < end);
    return (sent_ - before) * case_.batch;
  }

  /// Reads everything back.
  void verify() {
    for (std::vector<Request> batch : batches_) {
      for (Request& request : batch) {
        request.opcode = Request::READ;
        std::memset(request.source, 0, request.length);
      }
      send(batch);
      for (const Request& request : batch) {
        const std::span bytes(static_cast<std::byte*>(request.source), request.length);
        const std::byte mark{markOf(bytes.data() - holder_.base())};
        if (std::ranges::count(bytes, mark) != std::ssize(bytes)) throw Broken("a byte is wrong");
      }
    }
    if (tracker_.carrier() != TCP) throw Broken("the requests did not go by tcp");
  }

 private:
  static std::uint8_t markOf(std::uint64_t offset) { return 1 + offset % 251; }
  void send(const std::vector<Request>& batch) {
    insist(holder_.engine().transferSync(batch), "a transfer failed");
  }

  Holder& holder_;
  const Case case_;
  const Tracker tracker_{holder_.engine()};
  std::vector<std::vector<Request>> batches_;
  std::uint64_t sent_ = 0;
};

Readings compareRotas(const Probe& probe, Rota& ours, Rota& theirs, std::size_t busy) {
  ours.connect(busy);
  theirs.connect(busy);
  Readings readings = duel(
      probe.time, [&](Duration turn) { return ours.run(turn); },
      [&](Duration turn) { return theirs.run(turn); });
  ours.verify();
  theirs.verify();
  return readings;
}

Readings amongPeers(const Probe& probe, std::size_t busy) {
  const Crowd many(probe.recipe, probe.count, probe.what.size, 1);
  const Crowd one(probe.recipe, 1, probe.what.size, 1);
  Holder our_holder(probe.recipe, probe.what.size, 1);
  Holder their_holder(probe.recipe, probe.what.size, 1);
  Rota ours(our_holder, probe.what);
  Rota theirs(their_holder, probe.what);
  for (const Crowd::Member& member : many.members()) ours.add(member, {0});
  theirs.add(one.members()[0], {0});
  Readings readings = compareRotas(probe, ours, theirs, busy);
  const std::uint64_t sessions = our_holder.engine().metricsReader()().sessions;
  if (sessions < probe.count) throw Broken(fmt::format("only {} peers stayed connected", sessions));
  return readings;
}

}  // namespace

Readings probeRegistrations(const Probe& probe) {
  const std::uint64_t bytes = probe.count * probe.what.size;
  const Crowd many(probe.recipe, 1, bytes, probe.count);
  const Crowd one(probe.recipe, 1, bytes, 1);
  Holder our_holder(probe.recipe, bytes, probe.count);
  Holder their_holder(probe.recipe, bytes, 1);

  const Layout busy{1, std::min(kBusyRegistrations, probe.count)};
  std::vector<std::uint64_t> offsets;
  for (const Layout::Move& move : busy.moves()) {
    offsets.push_back(move.to / busy.stride() * probe.count / busy.buffers * probe.what.size);
  }
  Rota ours(our_holder, probe.what);
  Rota theirs(their_holder, probe.what);
  ours.add(many.members()[0], offsets);
  theirs.add(one.members()[0], offsets);
  return compareRotas(probe, ours, theirs, SIZE_MAX);
}

Readings probePeers(const Probe& probe) { return amongPeers(probe, 1); }
Readings probePeersInTurn(const Probe& probe) { return amongPeers(probe, SIZE_MAX); }

}  // namespace moonquake::bench
