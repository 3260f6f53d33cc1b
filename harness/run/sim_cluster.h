// A scenario's nodes, in the simulator's machine room.
#pragma once

#include <deque>
#include <string>

#include "harness/actions/stray_client_pool.h"
#include "harness/run/cluster_base.h"
#include "harness/run/fake_redis_store.h"
#include "harness/run/sim_node.h"

namespace moonquake::harness {

class SimCluster final : public Stage {
 public:
  explicit SimCluster(const Parts& parts);

  bool step(TimePoint limit) override { return room_.scheduler().step(limit); }
  void report(reports::Run& run) const override;

  sim::RuleId addRule(sim::Rule rule) override { return room_.rules().add(std::move(rule)); }
  std::uint64_t removeRule(sim::RuleId rule) override;
  std::size_t resetStreams(const sim::Rule& where) override;
  std::size_t sendStrays(NodeIndex node, std::optional<sim::Traffic> only,
                         const std::string& fragment) override;
  void takeStoreDown(bool wipe) override { store_->leave(wipe); }
  void bringStoreUp() override { store_->comeBack(); }

 private:
  sim::Room& room_;
  std::deque<SimNode> nodes_;
  std::shared_ptr<sim::Process> store_process_;
  std::optional<StandInStore> store_;
  std::shared_ptr<sim::Process> stranger_;  ///< Made when it is first needed.
  std::optional<Strays> strays_;
};

}  // namespace moonquake::harness
