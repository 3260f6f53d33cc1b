// The engine's hot paths, one at a time, on Google Benchmark. docs/benchmarks.md lists them.
#include <benchmark/benchmark.h>
#include <moonquake/fault_proxy_transport.h>

#include <atomic>

#include "engine/control/messages.h"
#include "engine/util/wire.h"
#include "harness/bench/case_errors.h"
#include "harness/bench/null_device/null_device.h"

namespace moonquake::bench {
namespace {

constexpr std::uint64_t kTiny = 64;

/// Two engines in this process, and tiny writes between them, so that only their overhead shows.
class Couple {
 public:
  Couple(TransportType via, std::int64_t batch, const Recipe& recipe = {})
      : near_(recipe),
        far_(recipe),
        source_(near_, kTiny, false),
        destination_(far_, kTiny, false) {
    SegmentID segment = 0;
    insist(engine().openSegment(segment, far_.engine().getSegmentName()), "opening");
    requests.assign(batch, {.opcode = Request::WRITE,
                            .source = source_.base(),
                            .target_id = segment,
                            .target_offset = destination_.address(),
                            .length = kTiny,
                            .transport_hint = via});
    const Tracker tracker(engine());
    transfer();
    if (tracker.carrier() != via) throw Broken("the requests took another transport");
  }

  TransferEngine& engine() { return near_.engine(); }
  void transfer() { insist(engine().transferSync(requests), "a transfer failed"); }

  std::vector<Request> requests;

 private:
  Node near_;
  Node far_;
  Memory source_;
  Memory destination_;
};

void repeat(benchmark::State& state, std::int64_t items, auto step) {
  while (state.KeepRunning()) step();
  state.SetItemsProcessed(state.iterations() * items);
}

void transferTiny(benchmark::State& state, TransportType via) {
  Couple couple(via, state.range(0));
  repeat(state, state.range(0), [&] { couple.transfer(); });
}
BENCHMARK_CAPTURE(transferTiny, shm, SHM)->ArgName("batch")->Arg(1)->Arg(64)->Arg(4096);
BENCHMARK_CAPTURE(transferTiny, tcp, TCP)->ArgName("batch")->Arg(1)->Arg(64)->UseRealTime();

void transferThroughProxy(benchmark::State& state) {
  const auto wrap = [](TransportType, std::shared_ptr<Transport> inner) {
    return std::make_shared<FaultProxyTransport>(std::move(inner));
  };
  Couple couple(SHM, 64, {.options = {.wrap_transport = wrap}});
  repeat(state, 64, [&] { couple.transfer(); });
}
BENCHMARK(transferThroughProxy);

/// An engine-wide lock shows as a rate that does not grow with the threads.
void transferFromThreads(benchmark::State& state) {
  static std::unique_ptr<Couple> couple;
  // The loop's start and end wait for every thread.
  if (state.thread_index() == 0) couple = std::make_unique<Couple>(SHM, 64);
  repeat(state, 64, [] { couple->transfer(); });
  if (state.thread_index() == 0) couple.reset();
}
BENCHMARK(transferFromThreads)->ThreadRange(1, 8)->UseRealTime();

void nullRdmaSlices(benchmark::State& state) {
  const std::int64_t slices = state.range(0);
  NullRdmaPair pair({Path::kRdma, Request::WRITE, static_cast<std::uint64_t>(slices) << 16});
  repeat(state, slices * std::int64_t{kUsualBatch}, [&] { pair.transfer(); });
  pair.finish();
}
BENCHMARK(nullRdmaSlices)->ArgName("per_request")->Arg(1)->Arg(16)->UseRealTime();

void allocateAndFreeBatch(benchmark::State& state) {
  Node node({});
  repeat(state, 1, [&] { node.engine().freeBatch(node.engine().allocateBatch(64)); });
}
BENCHMARK(allocateAndFreeBatch);

void pollFinishedBatch(benchmark::State& state) {
  Couple couple(SHM, state.range(0));
  const BatchID batch = couple.engine().allocateBatch(state.range(0));
  insist(couple.engine().submitTransfer(batch, couple.requests), "submitting");
  insist(couple.engine().waitTransferCompletion(batch), "waiting");
  TransferStatus status;
  repeat(state, 1, [&] { couple.engine().getTransferStatus(batch, status); });
}
BENCHMARK(pollFinishedBatch)->ArgName("batch")->Arg(1)->Arg(4096);

/// Copies within one engine, each between two registrations that the last did not use.
void findRegistrations(benchmark::State& state) {
  const std::uint64_t count = state.range(0);
  std::vector<std::byte> memory(count * kTiny);
  Node node({});
  for (std::uint64_t i = 0; i < count; ++i) {
    insist(node.engine().registerLocalMemory(&memory[i * kTiny], kTiny), "registering");
  }
  std::uint64_t turn = 0;
  const auto next = [&] { return &memory[(turn += 7919) % count * kTiny]; };
  std::vector<Request> requests(64);
  repeat(state, 64, [&] {
    for (Request& request : requests) {
      request = {Request::WRITE, next(), LOCAL_SEGMENT_ID,
                 reinterpret_cast<std::uint64_t>(next()) + kTiny / 2, kTiny / 2};
    }
    insist(node.engine().transferSync(requests), "a transfer failed");
  });
}
BENCHMARK(findRegistrations)->ArgName("of")->Arg(1)->Arg(10'000);

void registerAndUnregister(benchmark::State& state) {
  std::vector<std::byte> memory(Layout::kPage);
  Node node({});
  repeat(state, 1, [&] {
    insist(node.engine().registerLocalMemory(memory.data(), memory.size()), "registering");
    insist(node.engine().unregisterLocalMemory(memory.data()), "unregistering");
  });
}
BENCHMARK(registerAndUnregister)->UseRealTime();

void encodeAndDecodeRegions(benchmark::State& state) {
  std::vector<RegionInfo> regions(state.range(0));
  repeat(state, state.range(0), [&] {
    std::string bytes;
    wire::Writer(bytes).put(regions);
    if (!wire::Reader(bytes).get(regions)) throw Broken("it did not decode");
  });
}
BENCHMARK(encodeAndDecodeRegions)->ArgName("registrations")->Arg(1)->Arg(1000);

/// There and back, as a request that wakes the engine's thread goes.
void postToExecutor(benchmark::State& state) {
  std::atomic<std::uint64_t> ran = 0;
  const std::unique_ptr<Executor> executor = Env::system()->makeExecutor("micro");
  executor->start();
  repeat(state, 1, [&] {
    const std::uint64_t before = ran;
    executor->post([&ran] {
      ++ran;
      ran.notify_one();
    });
    ran.wait(before);
  });
}
BENCHMARK(postToExecutor)->UseRealTime();

}  // namespace
}  // namespace moonquake::bench
