#include <moonquake/forwarding_verbs.h>

#include <cerrno>
#include <utility>
#include <vector>

#include "harness/sim/resource.h"
#include "harness/sim/simulation.h"

namespace moonquake::sim {
namespace {

class CountedWatch final : public Watch, private Resource {
 public:
  CountedWatch(Process& process, std::unique_ptr<Watch> inner)
      : Resource(process, &Census::watches), inner_(std::move(inner)) {}

 private:
  std::unique_ptr<Watch> inner_;
};

// A kernel destroys a dead process's QPs. Here they go to the error state and stay there, which
// looks the same from the wire and leaves the engine's destructor something to destroy.
class ProcessVerbs final : public ForwardingVerbs, private Resource {
 public:
  explicit ProcessVerbs(Process& process)
      : ForwardingVerbs(process.host().device()), Resource(process, nullptr) {}

  std::vector<std::string> deviceNames() override {
    return hasNics() ? inner().deviceNames() : std::vector<std::string>{};
  }

  ibv_context* openDevice(const std::string& name) override {
    if (hasNics()) return inner().openDevice(name);
    errno = ENODEV;
    return nullptr;
  }

  ibv_qp* createQp(ibv_pd* pd, ibv_qp_init_attr* attr) override {
    ibv_qp* qp = inner().createQp(pd, attr);
    if (qp != nullptr) qps_.push_back(qp);
    return qp;
  }

  int modifyQp(ibv_qp* qp, ibv_qp_attr* attr, int mask) override {
    return process().killed() ? silence(qp) : inner().modifyQp(qp, attr, mask);
  }

  int destroyQp(ibv_qp* qp) override {
    const int error = inner().destroyQp(qp);
    if (error == 0) std::erase(qps_, qp);
    return error;
  }

  std::unique_ptr<Watch> watchCq(ibv_cq* cq, Executor& executor, Closure handler) override {
    return counted(inner().watchCq(cq, executor, std::move(handler)));
  }

  std::unique_ptr<Watch> watchDevice(ibv_context* context, Executor& executor,
                                     Closure handler) override {
    return counted(inner().watchDevice(context, executor, std::move(handler)));
  }

 private:
  void onKill() override {
    for (ibv_qp* qp : qps_) silence(qp);
  }

  int silence(ibv_qp* qp) {
    ibv_qp_attr attr{.qp_state = IBV_QPS_ERR};
    return inner().modifyQp(qp, &attr, IBV_QP_STATE);
  }

  bool hasNics() const { return process().host().device() != nullptr; }

  std::unique_ptr<Watch> counted(std::unique_ptr<Watch> watch) {
    if (!watch) return nullptr;
    return std::make_unique<CountedWatch>(process(), std::move(watch));
  }

  std::vector<ibv_qp*> qps_;
};

}  // namespace

std::shared_ptr<Verbs> Process::makeVerbs() { return std::make_shared<ProcessVerbs>(*this); }

}  // namespace moonquake::sim
