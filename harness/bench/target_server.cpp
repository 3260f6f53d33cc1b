#include "harness/bench/target_server.h"

#include <fmt/core.h>

#include <optional>
#include <thread>

#include "engine/util/backoff.h"
#include "harness/bench/batch_timer.h"
#include "harness/bench/bench_case.h"
#include "harness/bench/target_protocol.h"

namespace moonquake::bench {
namespace {

class TargetServer {
 public:
  explicit TargetServer(BenchNode& node) : node_(node) {}

  void handle(const TargetRequest& request) {
    TargetReply reply{.request_id = request.request_id};
    try {
      reply.value = execute(request);
    } catch (const CaseSkipped& skip) {
      reply.error = skip.what();
      reply.skip = true;
    } catch (const CaseFailed& error) {
      reply.error = error.what();
    }
    // An initiator that has exited needs no reply.
    SegmentID initiator = 0;
    if (!node_.engine().openSegment(initiator, request.from).ok()) return;
    node_.engine().sendNotification(initiator, toNotification(reply));
    // The latest handle stays open, so that no connection closes during a measurement.
    if (const auto earlier = std::exchange(open_segment_, initiator))
      node_.engine().closeSegment(*earlier);
  }

 private:
  std::uint64_t execute(const TargetRequest& request) {
    if (request.version != kProtocolVersion) {
      throw CaseFailed(fmt::format("it speaks version {}, not {}; run one release at both ends",
                                   kProtocolVersion, request.version));
    }
    if (!request.layout.isValid()) throw CaseFailed("the buffers are empty or too large");
    if (request.op == TargetOp::kAllocate) {
      memory_.emplace(node_, request.layout.bytes(), request.on_gpu);
      owner_name_ = request.from;
      return memory_->address();
    }
    if (!memory_ || owner_name_ != request.from) throw CaseFailed("another initiator has taken it");
    if (request.layout.bytes() > memory_->bytes())
      throw CaseFailed("the buffers pass the memory's end");
    switch (request.op) {
      case TargetOp::kFillPattern:
        fillPattern(*memory_, request.layout, request.role);
        return 0;
      case TargetOp::kVerifyPattern:
        verifyPattern(*memory_, request.layout);
        return 0;
      case TargetOp::kReadCpuTime:
        return processCpuTime().count();
      case TargetOp::kRelease:
        memory_.reset();
        return 0;
      default:
        throw CaseFailed("it does not know the request");
    }
  }

  BenchNode& node_;
  std::optional<RegisteredMemory> memory_;
  std::string owner_name_;
  std::optional<SegmentID> open_segment_;
};

void runLocalTarget(EngineSpec spec, const LineSocket& parent) {
  spec.config.set("rpc_server_port", 0);
  spec.config.set("transports/tcp/port", 0);
  if (spec.config.values().contains("local_segment_name")) {
    spec.config.set("local_segment_name",
                    spec.config.values().at("local_segment_name") + "-target");
  }
  BenchNode node(std::move(spec), 1);
  parent.sendLine(node.engine().getSegmentName());
  runTargetServer(node, [](Duration time) {
    std::this_thread::sleep_for(time);
    return true;
  });
}

}  // namespace

void runTargetServer(BenchNode& node, const std::function<bool(Duration)>& pause) {
  using namespace std::chrono_literals;
  TargetServer server(node);
  std::vector<Notification> arrived;
  // No request arrives during a measurement, so the backoff makes this thread wake seldom then.
  for (Backoff backoff(200us, 20ms); pause(backoff.delay()); backoff.grow()) {
    throwIfError(node.engine().receiveNotification(arrived), "receiving");
    for (const Notification& notification : arrived) {
      TargetRequest request;
      const bool decoded = fromNotification(notification, request);
      if (!decoded && (request.version == kProtocolVersion || request.from.empty())) continue;
      server.handle(request);
      backoff.reset();
    }
  }
}

LocalTargetProcess::LocalTargetProcess(const EngineSpec& spec)
    : process_([&spec](const LineSocket& parent) { runLocalTarget(spec, parent); }),
      name_(process_.socket().receiveLine()) {}

}  // namespace moonquake::bench
