// Microbenchmarks of the engine's hot paths, on Google Benchmark.
#include <benchmark/benchmark.h>
#include <moonquake/fault_proxy_transport.h>

#include <atomic>

#include "engine/control/messages.h"
#include "engine/util/wire.h"
#include "harness/bench/bench_case.h"
#include "harness/bench/null_device/null_device.h"

namespace moonquake::bench {
namespace {

constexpr std::uint64_t kTinySize = 64;

/// Two engines in this process, with writes between them so small that only the engine's overhead
/// shows.
class EnginePair {
 public:
  EnginePair(TransportType via, std::int64_t batch, const EngineSpec& spec = {})
      : initiator_(spec),
        target_(spec),
        source_(initiator_, kTinySize, false),
        destination_(target_, kTinySize, false) {
    SegmentID segment = 0;
    throwIfError(engine().openSegment(segment, target_.engine().getSegmentName()), "opening");
    requests.assign(batch, {.opcode = Request::WRITE,
                            .source = source_.base(),
                            .target_id = segment,
                            .target_offset = destination_.address(),
                            .length = kTinySize,
                            .transport_hint = via});
    const UsedTransportDetector tracker(engine());
    transfer();
    if (tracker.usedTransport() != via) throw CaseFailed("the requests took another transport");
  }

  TransferEngine& engine() { return initiator_.engine(); }
  void transfer() { throwIfError(engine().transferSync(requests), "a transfer failed"); }

  std::vector<Request> requests;

 private:
  BenchNode initiator_;
  BenchNode target_;
  RegisteredMemory source_;
  RegisteredMemory destination_;
};

void repeat(benchmark::State& state, std::int64_t items, auto step) {
  while (state.KeepRunning()) step();
  state.SetItemsProcessed(state.iterations() * items);
}

void transferTiny(benchmark::State& state, TransportType via) {
  EnginePair engines(via, state.range(0));
  repeat(state, state.range(0), [&] { engines.transfer(); });
}
BENCHMARK_CAPTURE(transferTiny, shm, SHM)->ArgName("batch")->Arg(1)->Arg(64)->Arg(4096);
BENCHMARK_CAPTURE(transferTiny, tcp, TCP)->ArgName("batch")->Arg(1)->Arg(64)->UseRealTime();

void transferThroughProxy(benchmark::State& state) {
  const auto wrap = [](TransportType, std::shared_ptr<Transport> inner) {
    return std::make_shared<FaultProxyTransport>(std::move(inner));
  };
  EnginePair engines(SHM, 64, {.options = {.wrap_transport = wrap}});
  repeat(state, 64, [&] { engines.transfer(); });
}
BENCHMARK(transferThroughProxy);

/// An engine-wide lock would show as a rate that does not grow with the number of threads.
void transferFromThreads(benchmark::State& state) {
  static std::unique_ptr<EnginePair> engines;
  // This is safe, since Google Benchmark synchronises all threads at the loop's start and end.
  if (state.thread_index() == 0) engines = std::make_unique<EnginePair>(SHM, 64);
  repeat(state, 64, [] { engines->transfer(); });
  if (state.thread_index() == 0) engines.reset();
}
BENCHMARK(transferFromThreads)->ThreadRange(1, 8)->UseRealTime();

void nullRdmaSlices(benchmark::State& state) {
  const std::int64_t slices = state.range(0);
  NullRdmaPair pair(
      {TransportChoice::kRdma, Request::WRITE, static_cast<std::uint64_t>(slices) << 16});
  repeat(state, slices * std::int64_t{kDefaultBatchSize}, [&] { pair.transfer(); });
  pair.finish();
}
BENCHMARK(nullRdmaSlices)->ArgName("per_request")->Arg(1)->Arg(16)->UseRealTime();

void allocateAndFreeBatch(benchmark::State& state) {
  BenchNode node({});
  repeat(state, 1, [&] { node.engine().freeBatch(node.engine().allocateBatch(64)); });
}
BENCHMARK(allocateAndFreeBatch);

void pollFinishedBatch(benchmark::State& state) {
  EnginePair engines(SHM, state.range(0));
  const BatchID batch = engines.engine().allocateBatch(state.range(0));
  throwIfError(engines.engine().submitTransfer(batch, engines.requests), "submitting");
  throwIfError(engines.engine().waitTransferCompletion(batch), "waiting");
  TransferStatus status;
  repeat(state, 1, [&] { engines.engine().getTransferStatus(batch, status); });
}
BENCHMARK(pollFinishedBatch)->ArgName("batch")->Arg(1)->Arg(4096);

/// Copies within one engine. Each copy is between two registrations that the previous one did not
/// use.
void findRegistrations(benchmark::State& state) {
  const std::uint64_t count = state.range(0);
  std::vector<std::byte> memory(count * kTinySize);
  BenchNode node({});
  for (std::uint64_t i = 0; i < count; ++i) {
    throwIfError(node.engine().registerLocalMemory(&memory[i * kTinySize], kTinySize),
                 "registering");
  }
  std::uint64_t cursor = 0;
  const auto next = [&] { return &memory[(cursor += 7919) % count * kTinySize]; };
  std::vector<Request> requests(64);
  repeat(state, 64, [&] {
    for (Request& request : requests) {
      request = {Request::WRITE, next(), LOCAL_SEGMENT_ID,
                 reinterpret_cast<std::uint64_t>(next()) + kTinySize / 2, kTinySize / 2};
    }
    throwIfError(node.engine().transferSync(requests), "a transfer failed");
  });
}
BENCHMARK(findRegistrations)->ArgName("of")->Arg(1)->Arg(10'000);

void registerAndUnregister(benchmark::State& state) {
  std::vector<std::byte> memory(BufferLayout::kPageSize);
  BenchNode node({});
  repeat(state, 1, [&] {
    throwIfError(node.engine().registerLocalMemory(memory.data(), memory.size()), "registering");
    throwIfError(node.engine().unregisterLocalMemory(memory.data()), "unregistering");
  });
}
BENCHMARK(registerAndUnregister)->UseRealTime();

void encodeAndDecodeRegions(benchmark::State& state) {
  std::vector<RegionInfo> regions(state.range(0));
  repeat(state, state.range(0), [&] {
    std::string bytes;
    wire::Writer(bytes).put(regions);
    if (!wire::Reader(bytes).get(regions)) throw CaseFailed("it did not decode");
  });
}
BENCHMARK(encodeAndDecodeRegions)->ArgName("registrations")->Arg(1)->Arg(1000);

/// Measures a round trip to the executor, which is what a request pays when it wakes the engine's
/// thread.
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
