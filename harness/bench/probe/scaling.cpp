// Measures the cost of a request with many registrations or peers, against its cost with one.
#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "harness/bench/batch_timer.h"
#include "harness/bench/bench_case.h"
#include "harness/bench/probe/peer_fleet.h"
#include "harness/bench/probe/probes.h"

namespace moonquake::bench {
namespace {

/// Requests go to this many of the registrations, evenly spaced. That is too many for a cache of
/// the last hit to hide the lookup.
constexpr std::uint64_t kActiveRegistrations = 1024;

/// Sends a list of batches of TCP writes, round robin.
class RoundRobinWriter {
 public:
  RoundRobinWriter(SparseMemoryNode& node, const BenchCase& bench_case)
      : node_(node), case_(bench_case) {}

  /// Adds batches that write a buffer at each of these offsets, which are the same at both ends.
  void add(const PeerFleet::PeerInfo& peer, const std::vector<std::uint64_t>& offsets) {
    SegmentID segment = 0;
    throwIfError(node_.engine().openSegment(segment, peer.name), "opening a peer");
    for (std::uint64_t i = 0; i < offsets.size() || i % case_.batch != 0; ++i) {
      if (i % case_.batch == 0) batches_.emplace_back();
      const std::uint64_t offset = offsets[i % offsets.size()];
      std::memset(node_.base() + offset, fillByteAt(offset), case_.size);
      batches_.back().push_back({.opcode = Request::WRITE,
                                 .source = node_.base() + offset,
                                 .target_id = segment,
                                 .target_offset = peer.address + offset,
                                 .length = case_.size,
                                 .transport_hint = TCP});
    }
  }

  /// Sends each batch once, and then keeps only the first `active_batches`.
  void connect(std::size_t active_batches) {
    for (const std::vector<Request>& batch : batches_) send(batch);
    batches_.resize(std::min(active_batches, batches_.size()));
  }

  std::uint64_t run(Duration time) {
    const auto end = std::chrono::steady_clock::now() + time;
    const std::uint64_t before = sent_;
    do {
      send(batches_[sent_++ % batches_.size()]);
    } while (std::chrono::steady_clock::now() < end);
    return (sent_ - before) * case_.batch;
  }

  /// Reads every buffer back, and checks its bytes.
  void verify() {
    for (std::vector<Request> batch : batches_) {
      for (Request& request : batch) {
        request.opcode = Request::READ;
        std::memset(request.source, 0, request.length);
      }
      send(batch);
      for (const Request& request : batch) {
        const std::span bytes(static_cast<std::byte*>(request.source), request.length);
        const std::byte expected{fillByteAt(bytes.data() - node_.base())};
        if (std::ranges::count(bytes, expected) != std::ssize(bytes))
          throw CaseFailed("a byte is wrong");
      }
    }
    if (tracker_.usedTransport() != TCP) throw CaseFailed("the requests did not go by tcp");
  }

 private:
  static std::uint8_t fillByteAt(std::uint64_t offset) { return 1 + offset % 251; }
  void send(const std::vector<Request>& batch) {
    throwIfError(node_.engine().transferSync(batch), "a transfer failed");
  }

  SparseMemoryNode& node_;
  const BenchCase case_;
  const UsedTransportDetector tracker_{node_.engine()};
  std::vector<std::vector<Request>> batches_;
  std::uint64_t sent_ = 0;
};

NamedResults compareWriters(const BenchProbeOptions& options, RoundRobinWriter& ours,
                            RoundRobinWriter& theirs, std::size_t active_batches) {
  ours.connect(active_batches);
  theirs.connect(active_batches);
  NamedResults results = compareInterleaved(
      options.time, [&](Duration interval) { return ours.run(interval); },
      [&](Duration interval) { return theirs.run(interval); });
  ours.verify();
  theirs.verify();
  return results;
}

NamedResults compareWithOnePeer(const BenchProbeOptions& options, std::size_t active_batches) {
  const PeerFleet many(options.spec, options.count, options.bench_case.size, 1);
  const PeerFleet one(options.spec, 1, options.bench_case.size, 1);
  SparseMemoryNode our_node(options.spec, options.bench_case.size, 1);
  SparseMemoryNode their_node(options.spec, options.bench_case.size, 1);
  RoundRobinWriter ours(our_node, options.bench_case);
  RoundRobinWriter theirs(their_node, options.bench_case);
  for (const PeerFleet::PeerInfo& peer : many.peers()) ours.add(peer, {0});
  theirs.add(one.peers()[0], {0});
  NamedResults results = compareWriters(options, ours, theirs, active_batches);
  const std::uint64_t sessions = our_node.engine().metricsReader()().sessions;
  if (sessions < options.count)
    throw CaseFailed(fmt::format("only {} peers stayed connected", sessions));
  return results;
}

}  // namespace

NamedResults probeRegistrations(const BenchProbeOptions& options) {
  const std::uint64_t bytes = options.count * options.bench_case.size;
  const PeerFleet many(options.spec, 1, bytes, options.count);
  const PeerFleet one(options.spec, 1, bytes, 1);
  SparseMemoryNode our_node(options.spec, bytes, options.count);
  SparseMemoryNode their_node(options.spec, bytes, 1);

  const BufferLayout active{1, std::min(kActiveRegistrations, options.count)};
  std::vector<std::uint64_t> offsets;
  for (const BufferLayout::OffsetPair& pair : active.offsetPairs()) {
    offsets.push_back(pair.to / active.stride() * options.count / active.buffers *
                      options.bench_case.size);
  }
  RoundRobinWriter ours(our_node, options.bench_case);
  RoundRobinWriter theirs(their_node, options.bench_case);
  ours.add(many.peers()[0], offsets);
  theirs.add(one.peers()[0], offsets);
  return compareWriters(options, ours, theirs, SIZE_MAX);
}

NamedResults probePeers(const BenchProbeOptions& options) { return compareWithOnePeer(options, 1); }
NamedResults probePeersInTurn(const BenchProbeOptions& options) {
  return compareWithOnePeer(options, SIZE_MAX);
}

}  // namespace moonquake::bench
