// No signal, abort, deadlock or sanitizer report. Those that end the process are seen by its
// parent; these are the ones that can be seen from inside.
#include "harness/checkers/checker.h"

#include <fmt/core.h>

#include <map>

namespace moonquake::harness {
namespace {

class CrashChecker : public Checker {
 public:
  using Checker::Checker;

  void misused(NodeIndex node, std::string_view what) override {
    violate(fmt::format("{} misused its RDMA device: {}", history().name(node), what));
  }

  void callFailed(NodeIndex node, std::string_view call, const Status& why) override {
    violate(fmt::format("{} failed on {}, with no right to: {}", call, history().name(node),
                        why.ToString()));
  }

  void died(NodeIndex node, std::string_view cause) override {
    violate(fmt::format("{} was lost: {}", history().name(node), cause));
  }

  void stuck(std::uint64_t events) override {
    violate(fmt::format("{} events ran without time passing: a livelock", events));
  }

  void called(std::uint64_t id, NodeIndex node, std::string_view call) override {
    unanswered_[id] = {node, call, history().now()};
  }

  void calledBack(std::uint64_t id) override {
    if (unanswered_.erase(id) == 0) violate("a callback ran for the second time");
  }

  void exited(NodeIndex node, const Holdings& /*left*/) override {
    for (const auto& [id, call] : unanswered_) {
      if (call.node == node) complain(call, "its engine was destroyed");
    }
  }

  // A run settles with a call unanswered only if it has waited for as long as it may.
  void settled() override {
    for (const auto& [id, call] : unanswered_) {
      if (call.time <= history().healing()) complain(call, "all faults had long ended");
    }
  }

  void finished() override {
    for (const auto& [id, call] : unanswered_) complain(call, "its engine was told to shut down");
  }

 private:
  struct Call {
    NodeIndex node = 0;
    std::string_view name;
    TimePoint time{};
  };

  void complain(const Call& call, std::string_view though) {
    violate(fmt::format("{}'s {} of {} had not called back, though {}", history().name(call.node),
                        call.name, history().timeText(call.time), though));
  }

  std::map<std::uint64_t, Call> unanswered_;
};

}  // namespace

std::unique_ptr<Checker> checkCrash(const History& history) {
  return std::make_unique<CrashChecker>(history);
}

}  // namespace moonquake::harness
