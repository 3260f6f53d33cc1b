// A node whose engine is in the simulator, beside its application.
#pragma once

#include <moonquake/events.h>
#include <moonquake/fault_verbs.h>

#include <memory>

#include "harness/actions/nic_fault_injector.h"
#include "harness/run/cluster_node.h"
#include "harness/sim/sim_gpu.h"

namespace moonquake::harness {

class SimNode final : public Node, private NicLevers {
 public:
  SimNode(const Parts& parts, NodeIndex index, Observer observer);
  ~SimNode() override;

  Hardware* hardware() override { return device() ? &hardware_ : nullptr; }
  std::size_t tearDownQps(QpTeardown how, const QpChoice& chosen) override {
    return verbs_ ? verbs_->tearDownQps(how, chosen) : 0;
  }
  void releaseCompletions() override {
    if (verbs_) verbs_->releaseCompletions();
  }

 private:
  void start(Platform& platform) override;
  std::optional<Holdings> holdings() override;
  Holdings finish() override;
  EngineOptions engineOptions();

  SoftRdma* device() const { return host().device().get(); }
  void setPortUp(std::size_t nic, bool up, bool silent) override {
    device()->setPortUp(nic, up, silent);
  }
  void setFailed(std::size_t nic, bool failed) override { device()->setFailed(nic, failed); }
  void changeGid(std::size_t nic, const SoftGid& gid) override { device()->changeGid(nic, gid); }
  std::size_t overrunCqs(std::size_t nic) override { return device()->overrunCqs(nic); }

  Observer observer_;
  Hardware hardware_;
  std::span<std::byte> memory_;
  std::uint64_t lives_ = 0;

  // Of the present life.
  std::shared_ptr<FaultVerbs> verbs_;
  std::shared_ptr<sim::Gpu> gpu_;
  std::unique_ptr<Executor> proxy_executor_;
};

}  // namespace moonquake::harness
