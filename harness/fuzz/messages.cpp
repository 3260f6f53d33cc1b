// Two simulated engines at work, while a Meddler changes what they say.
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
constexpr Duration kDeadline = 200ms;

enum Feature : std::uint8_t { kRdma, kToken, kChecksums, kGpu, kStaged, kFeatures };
using Features = std::bitset<kFeatures>;

/// Of its five pages, peers may write the second, and only read the fourth.
class Party {
 public:
  Party(sim::Room& room, const std::string& name, Features features, Meddler& meddler)
      : paint_(static_cast<std::byte>(name.front())),
        process_(room.addHost(name, {.nics = features[kRdma] ? 2 : 0}).startProcess()),
        gpu_(std::make_shared<sim::Gpu>(std::span(memory_).first(features[kGpu] ? 5 * kPage : 0))),
        engine_(configFor(name, features),
                {.env = meddler.wrap(process_), .verbs = process_->makeVerbs(), .cuda = gpu_}) {
    demand(engine_.registerLocalMemory(page(1), kPage).ok() &&
               engine_.registerLocalMemory(page(3), kPage, kGlobalReadOnly).ok(),
           "an engine takes its buffers");
  }

  TransferEngine& engine() { return engine_; }
  std::byte* page(std::size_t index) { return memory_.data() + index * kPage; }

  bool contained() {
    return std::ranges::all_of(std::array{0, 2, 3, 4}, [this](int index) {
      return std::ranges::count(page(index), page(index + 1), paint_) == kPage;
    });
  }

 private:
  static std::shared_ptr<Config> configFor(const std::string& name, Features features) {
    auto config = std::make_shared<Config>();
    config->set("rpc_server_hostname", name);
    config->set("topology", "none");
    config->set("transfer_timeout", text::formatDuration(kDeadline));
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

  const std::byte paint_;  ///< Not the other party's, so that a stray byte shows.
  std::vector<std::byte> memory_ = std::vector(5 * kPage, paint_);
  std::shared_ptr<sim::Process> process_;
  std::shared_ptr<sim::Gpu> gpu_;
  TransferEngine engine_;
};

void converse(sim::Room& room, Party& caller, Party& target) {
  const auto await = [&room](std::string_view what, const std::function<bool()>& done) {
    const TimePoint limit = room.now() + 10 * kDeadline;
    while (!done()) demand(room.scheduler().step(limit), what);
  };
  TransferEngine& engine = caller.engine();
  std::optional<SegmentID> handle;
  engine.openSegment(target.engine().getSegmentName(), [&](const Status& status, SegmentID id) {
    handle = status.ok() ? id : LOCAL_SEGMENT_ID;
  });
  await("openSegment ends", [&] { return handle.has_value(); });

  const auto transfer = [&] {
    if (handle == LOCAL_SEGMENT_ID) return;
    const auto remote = [&](int page) {
      return reinterpret_cast<std::uint64_t>(target.page(page));
    };
    const BatchID batch = engine.allocateBatch(3);
    const Status submitted =
        engine.submitTransfer(batch,
                              {{Request::WRITE, caller.page(1), *handle, remote(1), 40},
                               {Request::READ, caller.page(1) + 64, *handle, remote(3), 24},
                               {Request::WRITE, caller.page(3), *handle, remote(1), kPage}},
                              {"name", "message"});
    await("every task ends", [&] {
      TransferStatus status;
      return !submitted.ok() || (engine.progressBatch(batch, status).ok() && isTerminal(status.s));
    });
    engine.freeBatch(batch);
  };
  transfer();
  transfer();

  int calls = 0;
  const auto count = [&calls](const Status&) { ++calls; };
  target.engine().unregisterLocalMemory(target.page(3), 0, count);
  await("unregistering ends", [&] { return calls == 1; });
  transfer();
  engine.shutdown(count);
  target.engine().shutdown(count);
  await("shutdown ends", [&] { return calls == 3; });
}

void fuzzMessages(Purpose purpose, std::string_view input) {
  Choices choices(input);
  Features features(choices.number());
  if (purpose == Purpose::kData) features.reset(kRdma);
  Meddler meddler(purpose, choices);
  sim::Room room;
  Party caller(room, "caller", Features(features).reset(kGpu), meddler);
  Party target(room, "target", features, meddler);
  converse(room, caller, target);
  demand(caller.contained() && target.contained(), "only memory that is open to writes changes");
}

}  // namespace

void fuzzControl(std::string_view input) { fuzzMessages(Purpose::kControl, input); }

void fuzzTcp(std::string_view input) { fuzzMessages(Purpose::kData, input); }

}  // namespace moonquake::fuzz
