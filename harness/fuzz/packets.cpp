// Two software devices at work, while the packets between them are changed, repeated and lost.
#include <algorithm>
#include <map>

#include "faultproxy/soft_rdma/device/rc_protocol.h"
#include "faultproxy/soft_rdma/device/two_host_fixture.h"
#include "harness/fuzz/input_reader.h"
#include "harness/fuzz/targets.h"

namespace moonquake::fuzz {
namespace {

using namespace soft::testing;

constexpr std::size_t kMostChanges = 24;
constexpr std::size_t kRegionBytes = 16 << 10;

struct PacketChange {
  std::uint8_t what = 0;
  std::int32_t amount = 0;
};

/// False to lose it.
bool changePacket(const PacketChange& change, SoftPacket& packet, Bench& bench) {
  const auto amount = static_cast<std::uint32_t>(change.amount);
  const std::array numbers = {&packet.destination_qp, &packet.psn,    &packet.mtu,
                              &packet.offset,         &packet.length, &packet.rkey};
  switch (const unsigned what = change.what % (6 + numbers.size())) {
    case 0:
      return false;
    case 1:
      bench.deliverAfter(std::chrono::microseconds(amount % 4096), packet);
      break;
    case 2:
      packet.kind = static_cast<SoftPacket::Kind>(
          amount % (static_cast<unsigned>(SoftPacket::Kind::kNakOperation) + 1));
      packet.rnr_timer = amount >> 8;
      break;
    case 3:
      packet.payload = SoftPayload(amount % (2 * kRegionBytes));
      std::ranges::fill(packet.payload.bytes(), std::byte{0xff});
      break;
    case 4:
      packet.remote_addr += change.amount;
      break;
    case 5:
      packet.has_immediate = !packet.has_immediate;
      break;
    default:
      *numbers[what - 6] += amount;
  }
  // As much as the fabric checks before a device sees a packet.
  if (packet.mtu == 0) return false;
  packet.count = soft::packetsFor(packet.payload.size(), packet.mtu);
  return true;
}

}  // namespace

void fuzzPackets(std::string_view input) {
  Choices choices(input);
  Bench bench;
  Rig rig(bench.devices(), {.buffer_bytes = kRegionBytes, .timeout = 8, .rnr_retries = 2});
  const auto margins = [&rig] {
    std::vector<std::uint8_t> bytes(rig.a.buffer.begin() + kRegionBytes, rig.a.buffer.end());
    bytes.insert(bytes.end(), rig.b.buffer.begin() + kRegionBytes, rig.b.buffer.end());
    return bytes;
  };
  const auto before = margins();

  std::vector<Work> work;
  for (int id = 0, count = 1 + choices.number() % 6; id < count; ++id) {
    const auto opcode = std::array{kWrite, kWriteImm, kRead, kSend}[choices.number() % 4];
    const std::uint32_t length = choices.number<std::uint16_t>() % 5000;
    work.push_back(rig.a.work(opcode, length, id, kRegionBytes - length));
  }
  for (int receives = choices.number() % 6; receives > 0; --receives) {
    must(rig.b.tryReceive(receives, {rig.b.piece(kRegionBytes - 4096, 4096)}), "postRecv");
  }

  std::multimap<int, PacketChange> changes;
  while (!choices.empty() && changes.size() < kMostChanges) {
    changes.insert({choices.number() % 32, {choices.number(), choices.number<std::int32_t>()}});
  }
  bench.filter = [&, sent = 0](SoftPacket& packet) mutable {
    const auto [first, end] = changes.equal_range(sent++);
    return std::all_of(
        first, end, [&](const auto& entry) { return changePacket(entry.second, packet, bench); });
  };
  rig.a.post(work);
  rig.wait(1min);
  bench.filter = nullptr;

  std::array<ibv_wc, 8> completions{};
  const int count = bench.a->pollCq(rig.a.send_cq, completions.size(), completions.data());
  demand(count == std::ssize(work), "each work request completes once");
  demand(std::ranges::is_sorted(std::span(completions).first(count), {}, &ibv_wc::wr_id),
         "work completes in order");
  demand(margins() == before, "only registered memory changes");
}

}  // namespace moonquake::fuzz
