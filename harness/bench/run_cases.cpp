#include "harness/bench/run_cases.h"

#include <fmt/core.h>
#include <moonquake/verbs.h>

#include "harness/bench/baseline.h"
#include "harness/bench/case_errors.h"
#include "harness/bench/target_server.h"

namespace moonquake::bench {
namespace {

/// The two ends of one path's cases. They share a target, since none can be forked once CUDA has
/// started.
class Ends {
 public:
  Ends(Path path, const RunPlan& plan) : recipe_{plan.config}, target_name_(plan.peer) {
    if (path == Path::kRdma && Verbs::system()->deviceNames().empty()) {
      if (!plan.peer.empty()) throw Skip("this machine has no RDMA device");
      if (!plan.soft_device) {
        throw Skip("no RDMA device; --transport rdma runs on the software one");
      }
      recipe_.soft_fabric = fmt::format("bench-{:x}", Env::system()->random());
    }
    if (path == Path::kFile && !plan.peer.empty()) throw Skip("a file has no peer");
    if (path != Path::kFile && plan.peer.empty()) target_name_ = target_.emplace(recipe_).name();
    node_.emplace(recipe_);
  }

  bool soft() const { return !recipe_.soft_fabric.empty(); }
  Measured run(const Case& what, Duration time) {
    return measure(*node_, target_name_, what, time);
  }

 private:
  Recipe recipe_;
  std::string target_name_;
  std::optional<LocalTarget> target_;
  std::optional<Node> node_;
};

}  // namespace

void runCases(std::span<const Case> cases, const RunPlan& plan,
              const std::function<void(const Outcome&)>& report) {
  std::optional<Ends> ends;
  for (std::size_t i = 0; i < cases.size(); ++i) {
    Outcome outcome{cases[i]};
    try {
      if (i > 0 && cases[i].path != cases[i - 1].path) ends.reset();
      if (!ends) ends.emplace(cases[i].path, plan);
      outcome.soft_device = ends->soft();
      const Measured measured = ends->run(cases[i], plan.time);
      if (plan.baselines) outcome.baseline = measureBaseline(cases[i], plan.time);
      outcome.measured = measured;
    } catch (const Skip& skip) {
      outcome.skipped = skip.what();
    } catch (const Broken& error) {
      outcome.failed = error.what();
      ends.reset();  // The target may have died.
    }
    report(outcome);
  }
}

}  // namespace moonquake::bench
