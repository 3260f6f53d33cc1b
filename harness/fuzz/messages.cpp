// Runs transfers between two simulated engines while a StreamMutator mutates their messages.
#include <moonquake/engine.h>

#include <algorithm>
#include <array>
#include <bitset>

#include "engine/util/text/quantity.h"
#include "harness/fuzz/stream_mutator.h"
#include "harness/fuzz/targets.h"
#include "harness/sim/sim_gpu.h"
#include "harness/sim/simulation.h"

namespace moonquake::fuzz {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kPage = 4096;
constexpr Duration kTransferTimeout = 200ms;

/// Each is a bit of an input's first byte. The stored findings have bits 5 and 6 set.
enum EngineFeature : std::uint8_t {
  kRdma,
  kToken,
  kChecksums,
  kGpu,
  kStaged,
  kControlCut = 7,
  kFeatureCount
};
using EngineFeatures = std::bitset<kFeatureCount>;

/// An engine with five pages of memory. Peers may write the second page, and only read the fourth.
class FuzzedEngine {
 public:
  FuzzedEngine(sim::Simulation& simulation, const std::string& name, EngineFeatures features,
               StreamMutator& mutator)
      : fill_byte_(static_cast<std::byte>(name.front())),
        process_(simulation.addHost(name, {.nics = features[kRdma] ? 2 : 0}).startProcess()),
        gpu_(std::make_shared<sim::SimGpu>(
            std::span(memory_).first(features[kGpu] ? 5 * kPage : 0))),
        engine_(configFor(name, features),
                {.env = mutator.wrap(process_), .verbs = process_->makeVerbs(), .cuda = gpu_}) {
    fuzzAssert(engine_.registerLocalMemory(page(1), kPage).ok() &&
                   engine_.registerLocalMemory(page(3), kPage, kGlobalReadOnly).ok(),
               "an engine takes its buffers");
  }

  TransferEngine& engine() { return engine_; }
  std::byte* page(std::size_t index) { return memory_.data() + index * kPage; }

  bool guardPagesIntact() {
    return std::ranges::all_of(std::array{0, 2, 3, 4}, [this](int index) {
      return std::ranges::count(page(index), page(index + 1), fill_byte_) == kPage;
    });
  }

 private:
  static std::shared_ptr<Config> configFor(const std::string& name, EngineFeatures features) {
    auto config = std::make_shared<Config>();
    config->set("rpc_server_hostname", name);
    config->set("topology", "none");
    config->set("transfer_timeout", text::formatDuration(kTransferTimeout));
    config->set("control_timeout", "50ms");
    config->set("auth_token", features[kToken] ? "a token for the fuzzer" : "");
    config->set("allow_unauthenticated", true);
    config->set("verify_checksums", features.test(kChecksums));
    config->set("transports/rdma/gpu_direct", !features[kStaged]);
    for (const std::string transport : {"shm", "nvlink", "io_uring"}) {
      config->set("transports/" + transport + "/enable", false);
    }
    return config;
  }

  /// It differs between the two engines, so that a misplaced byte is detected.
  const std::byte fill_byte_;
  std::vector<std::byte> memory_ = std::vector(5 * kPage, fill_byte_);
  std::shared_ptr<sim::SimProcess> process_;
  std::shared_ptr<sim::SimGpu> gpu_;
  TransferEngine engine_;
};

void runTransfers(sim::Simulation& simulation, FuzzedEngine& initiator, FuzzedEngine& target,
                  bool cut_control) {
  const auto await = [&simulation](std::string_view what, const std::function<bool()>& done) {
    const TimePoint limit = simulation.now() + 10 * kTransferTimeout;
    while (!done()) fuzzAssert(simulation.scheduler().step(limit), what);
  };
  TransferEngine& engine = initiator.engine();
  std::optional<SegmentID> handle;
  engine.openSegment(target.engine().getSegmentName(), [&](const Status& status, SegmentID id) {
    handle = status.ok() ? id : LOCAL_SEGMENT_ID;
  });
  await("openSegment ends", [&] { return handle.has_value(); });

  const auto request = [&](Request::OpCode opcode, std::byte* local, std::byte* remote,
                           std::size_t length) {
    return Request{opcode, local, *handle, reinterpret_cast<std::uint64_t>(remote), length};
  };
  const std::vector mixed = {request(Request::WRITE, initiator.page(1), target.page(1), 40),
                             request(Request::READ, initiator.page(1) + 64, target.page(3), 24),
                             request(Request::WRITE, initiator.page(3), target.page(1), kPage)};
  // Each pair is one request over TCP, and has an extent that ends at a guard page.
  const std::vector scattered = {
      request(Request::WRITE, initiator.page(1), target.page(2) - 8, 8),
      request(Request::WRITE, initiator.page(1) + 16, target.page(1), 4),
      request(Request::READ, initiator.page(2) - 8, target.page(1) + 32, 8),
      request(Request::READ, initiator.page(1) + 32, target.page(1) + 64, 4)};
  const auto transfer = [&](const std::vector<Request>& requests) {
    if (handle == LOCAL_SEGMENT_ID) return;
    const BatchID batch = engine.allocateBatch(requests.size());
    const Status submitted = engine.submitTransfer(batch, requests, {"name", "message"});
    await("every task ends", [&] {
      TransferStatus status;
      return !submitted.ok() || (engine.progressBatch(batch, status).ok() && isTerminal(status.s));
    });
    engine.freeBatch(batch);
  };
  transfer(mixed);
  // The cut puts chunks of the control stream on the data connections.
  const RuleId cut = cut_control ? simulation.rules().add({.only = TrafficKind::kControl}) : 0;
  transfer(mixed);
  if (cut_control) simulation.rules().remove(cut);

  int calls = 0;
  const auto count = [&calls](const Status&) { ++calls; };
  target.engine().unregisterLocalMemory(target.page(3), 0, count);
  await("unregistering ends", [&] { return calls == 1; });
  transfer(mixed);
  transfer(scattered);
  engine.shutdown(count);
  target.engine().shutdown(count);
  await("shutdown ends", [&] { return calls == 3; });
}

void fuzzMessages(Purpose purpose, std::string_view input) {
  FuzzInputReader reader(input);
  EngineFeatures features(reader.number());
  if (purpose == Purpose::kData) features.reset(kRdma);
  StreamMutator mutator(purpose, reader);
  sim::Simulation simulation;
  FuzzedEngine initiator(simulation, "caller", EngineFeatures(features).reset(kGpu), mutator);
  FuzzedEngine target(simulation, "target", features, mutator);
  runTransfers(simulation, initiator, target, features[kControlCut]);
  fuzzAssert(initiator.guardPagesIntact() && target.guardPagesIntact(),
             "only memory that is open to writes changes");
}

}  // namespace

void fuzzControl(std::string_view input) { fuzzMessages(Purpose::kControl, input); }

void fuzzTcp(std::string_view input) { fuzzMessages(Purpose::kData, input); }

}  // namespace moonquake::fuzz
