#include "harness/bench/run_cases.h"

#include <fmt/core.h>
#include <moonquake/verbs.h>

#include "harness/bench/baseline.h"
#include "harness/bench/bench_case.h"
#include "harness/bench/target_server.h"

namespace moonquake::bench {
namespace {

/// The two engines for one transport's cases. The cases share a target, since none can be forked
/// once CUDA has started.
class InitiatorAndTarget {
 public:
  InitiatorAndTarget(TransportChoice transport, const BenchOptions& options)
      : spec_{options.config}, target_name_(options.peer) {
    if (transport == TransportChoice::kRdma && Verbs::system()->deviceNames().empty()) {
      if (!options.peer.empty()) throw CaseSkipped("this machine has no RDMA device");
      if (!options.soft_device) {
        throw CaseSkipped("no RDMA device; --transport rdma runs on the software one");
      }
      spec_.soft_fabric = fmt::format("bench-{:x}", Env::system()->random());
    }
    if (transport == TransportChoice::kFile && !options.peer.empty())
      throw CaseSkipped("a file has no peer");
    if (transport != TransportChoice::kFile && options.peer.empty())
      target_name_ = target_.emplace(spec_).name();
    node_.emplace(spec_);
  }

  bool usesSoftDevice() const { return !spec_.soft_fabric.empty(); }
  CaseMeasurement run(const BenchCase& bench_case, Duration time) {
    return measureCase(*node_, target_name_, bench_case, time);
  }

 private:
  EngineSpec spec_;
  std::string target_name_;
  std::optional<LocalTargetProcess> target_;
  std::optional<BenchNode> node_;
};

}  // namespace

void runCases(std::span<const BenchCase> cases, const BenchOptions& options,
              const std::function<void(const CaseResult&)>& report) {
  std::optional<InitiatorAndTarget> engines;
  for (std::size_t i = 0; i < cases.size(); ++i) {
    CaseResult result{cases[i]};
    try {
      if (i > 0 && cases[i].transport != cases[i - 1].transport) engines.reset();
      if (!engines) engines.emplace(cases[i].transport, options);
      result.soft_device = engines->usesSoftDevice();
      const CaseMeasurement measurement = engines->run(cases[i], options.time);
      if (options.baselines) result.baseline = measureBaseline(cases[i], options.time);
      result.measurement = measurement;
    } catch (const CaseSkipped& skip) {
      result.skip_reason = skip.what();
    } catch (const CaseFailed& error) {
      result.failure_reason = error.what();
      engines.reset();  // The target may have died.
    }
    report(result);
  }
}

}  // namespace moonquake::bench
