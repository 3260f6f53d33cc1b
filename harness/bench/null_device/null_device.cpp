#include "harness/bench/null_device/null_device.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <mutex>
#include <utility>

#include "harness/bench/bench_case.h"

namespace moonquake::bench {
namespace {

class NullCq : public ibv_cq {
 public:
  explicit NullCq(int entries) : ibv_cq{}, ring_(entries) { cqe = entries; }

  /// Queues a completion for each signalled work request of the chain. Returns false if the CQ
  /// overflows.
  bool complete(const ibv_send_wr* wr, std::uint32_t qp, bool signal_all, std::uint64_t& bytes) {
    const std::lock_guard lock(mutex_);
    for (; wr != nullptr; wr = wr->next) {
      for (int i = 0; i < wr->num_sge; ++i) bytes += wr->sg_list[i].length;
      if (!signal_all && (wr->send_flags & IBV_SEND_SIGNALED) == 0) continue;
      if (count_ == ring_.size()) return false;
      ibv_wc& completion = ring_[(first_ + count_++) % ring_.size()];
      completion.wr_id = wr->wr_id;
      completion.opcode = wr->opcode == IBV_WR_RDMA_READ ? IBV_WC_RDMA_READ : IBV_WC_RDMA_WRITE;
      completion.qp_num = qp;
    }
    if (count_ > 0 && std::exchange(armed_, false) && wake_) wake_();
    return true;
  }

  int poll(int max_entries, ibv_wc* completions) {
    const std::lock_guard lock(mutex_);
    const std::size_t taken = std::min<std::size_t>(max_entries, count_);
    for (std::size_t i = 0; i < taken; ++i) completions[i] = ring_[(first_ + i) % ring_.size()];
    first_ = (first_ + taken) % ring_.size();
    count_ -= taken;
    return static_cast<int>(taken);
  }

  void arm() {
    const std::lock_guard lock(mutex_);
    armed_ = true;
  }

  void onWake(Closure wake) {
    const std::lock_guard lock(mutex_);
    wake_ = std::move(wake);
  }

 private:
  std::mutex mutex_;
  std::vector<ibv_wc> ring_;
  std::size_t first_ = 0;
  std::size_t count_ = 0;
  bool armed_ = false;
  Closure wake_;
};

class NullCqWatch final : public Watch {
 public:
  NullCqWatch(NullCq& cq, Executor& executor, Closure handler)
      : cq_(cq), handler_(std::make_shared<Closure>(std::move(handler))) {
    cq.onWake([&executor, weak = std::weak_ptr(handler_)] {
      executor.post([weak] {
        if (const auto alive = weak.lock()) (*alive)();
      });
    });
  }
  ~NullCqWatch() override { cq_.onWake(nullptr); }

 private:
  NullCq& cq_;
  std::shared_ptr<Closure> handler_;
};

struct NullQp : ibv_qp {
  ibv_qp_init_attr init_attr;
};

class NullVerbs final : public NullDevice {
 public:
  std::uint64_t bytesPosted() const override { return bytes_; }

  std::vector<std::string> deviceNames() override { return {"null0"}; }
  ibv_context* openDevice(const std::string&) override { return new ibv_context{&device_}; }
  int closeDevice(ibv_context* context) override { return destroyObject(context); }

  int queryDevice(ibv_context*, ibv_device_attr* attr) override {
    *attr = {};
    attr->max_mr_size = UINT64_MAX;
    attr->max_qp = attr->max_cq = attr->max_mr = attr->max_pd = attr->max_cqe = 1 << 20;
    attr->max_qp_wr = 1 << 15;
    attr->max_sge = attr->max_sge_rd = 30;
    attr->max_qp_rd_atom = attr->max_qp_init_rd_atom = 16;
    attr->phys_port_cnt = 1;
    return 0;
  }

  int queryPort(ibv_context*, std::uint8_t, ibv_port_attr* attr) override {
    *attr = {};
    attr->state = IBV_PORT_ACTIVE;
    attr->max_mtu = attr->active_mtu = IBV_MTU_4096;
    attr->max_msg_sz = 1 << 30;
    attr->gid_tbl_len = attr->lid = 1;
    attr->link_layer = IBV_LINK_LAYER_INFINIBAND;
    return 0;
  }

  int queryGid(ibv_context*, std::uint8_t, int, ibv_gid_entry* gid) override {
    *gid = {};
    gid->gid.raw[15] = 1;
    gid->gid_type = IBV_GID_TYPE_IB;
    return 0;
  }

  ibv_pd* allocPd(ibv_context* context) override { return new ibv_pd{context, 0}; }
  int deallocPd(ibv_pd* pd) override { return destroyObject(pd); }

  ibv_mr* regMr(ibv_pd* pd, void* addr, std::size_t length, int) override {
    const std::uint32_t key = ++last_id_;
    return new ibv_mr{pd->context, pd, addr, length, 0, key, key};
  }
  ibv_mr* regDmabufMr(ibv_pd* pd, std::uint64_t, std::size_t length, std::uint64_t iova, int,
                      int access) override {
    return regMr(pd, reinterpret_cast<void*>(iova), length, access);
  }
  int deregMr(ibv_mr* mr) override { return destroyObject(mr); }

  ibv_cq* createCq(ibv_context*, int entries) override { return new NullCq(entries); }
  int destroyCq(ibv_cq* cq) override { return destroyObject(static_cast<NullCq*>(cq)); }
  int pollCq(ibv_cq* cq, int max_entries, ibv_wc* completions) override {
    return static_cast<NullCq*>(cq)->poll(max_entries, completions);
  }
  int reqNotifyCq(ibv_cq* cq) override {
    static_cast<NullCq*>(cq)->arm();
    return 0;
  }

  ibv_qp* createQp(ibv_pd* pd, ibv_qp_init_attr* attr) override {
    auto* qp = new NullQp{{pd->context, nullptr, pd, attr->send_cq, attr->recv_cq}, *attr};
    qp->qp_num = ++last_id_;
    return qp;
  }
  int modifyQp(ibv_qp* qp, ibv_qp_attr* attr, int mask) override {
    if ((mask & IBV_QP_STATE) != 0) qp->state = attr->qp_state;
    return 0;
  }
  int queryQp(ibv_qp* qp, ibv_qp_attr* attr, int, ibv_qp_init_attr* init_attr) override {
    *init_attr = static_cast<NullQp*>(qp)->init_attr;
    *attr = {.qp_state = qp->state, .cur_qp_state = qp->state, .cap = init_attr->cap};
    return 0;
  }
  int destroyQp(ibv_qp* qp) override { return destroyObject(static_cast<NullQp*>(qp)); }

  int postSend(ibv_qp* qp, ibv_send_wr* wr, ibv_send_wr** bad_wr) override {
    const bool signal_all = static_cast<NullQp*>(qp)->init_attr.sq_sig_all != 0;
    std::uint64_t bytes = 0;
    if (!static_cast<NullCq*>(qp->send_cq)->complete(wr, qp->qp_num, signal_all, bytes)) {
      *bad_wr = wr;
      return ENOMEM;
    }
    bytes_ += bytes;
    return 0;
  }
  int postRecv(ibv_qp*, ibv_recv_wr*, ibv_recv_wr**) override { return 0; }

  int getAsyncEvent(ibv_context*, ibv_async_event*) override { return EAGAIN; }
  std::unique_ptr<Watch> watchCq(ibv_cq* cq, Executor& executor, Closure handler) override {
    return std::make_unique<NullCqWatch>(*static_cast<NullCq*>(cq), executor, std::move(handler));
  }
  std::unique_ptr<Watch> watchDevice(ibv_context*, Executor&, Closure) override {
    return std::make_unique<Watch>();
  }

 private:
  template <typename Object>
  static int destroyObject(Object* object) {
    delete object;
    return 0;
  }

  ibv_device device_{};
  std::atomic<std::uint32_t> last_id_ = 0;
  std::atomic<std::uint64_t> bytes_ = 0;
};

}  // namespace

std::shared_ptr<NullDevice> NullDevice::create() { return std::make_shared<NullVerbs>(); }

namespace {

EngineSpec specWithDevice(std::shared_ptr<Verbs> device) {
  EngineSpec spec{.options = {.verbs = std::move(device)}};
  // On one machine the engine would otherwise prefer shared memory.
  spec.config.set("transports/shm/enable", false);
  return spec;
}

}  // namespace

NullRdmaPair::NullRdmaPair(const BenchCase& bench_case)
    : initiator_(specWithDevice(device_)),
      target_(specWithDevice(NullDevice::create())),
      source_(initiator_, bench_case.layout().bytes(), false),
      destination_(target_, bench_case.layout().bytes(), false) {
  SegmentID segment = 0;
  throwIfError(initiator_.engine().openSegment(segment, target_.engine().getSegmentName()),
               "opening");
  const std::vector<BufferLayout::OffsetPair> pairs = bench_case.layout().offsetPairs();
  while (requests_.size() < bench_case.batch) {
    const auto [from, to] = pairs[requests_.size() % pairs.size()];
    requests_.push_back({bench_case.op, source_.base() + from, segment, destination_.address() + to,
                         bench_case.size});
  }
  // The first batches connect, fetch rkeys and size the queues, so they are not counted.
  for (int i = 0; i < 8; ++i) transfer();
  batches_ = 0;
  posted_before_ = device_->bytesPosted();
}

void NullRdmaPair::transfer() {
  throwIfError(initiator_.engine().transferSync(requests_), "a transfer failed");
  ++batches_;
}

std::uint64_t NullRdmaPair::finish() const {
  const std::uint64_t bytes = batches_ * requests_.size() * requests_[0].length;
  // The device may have been given more, since the engine also probes the rail.
  if (device_->bytesPosted() - posted_before_ < bytes) {
    throw CaseFailed("some requests did not reach the RDMA device");
  }
  return bytes;
}

}  // namespace moonquake::bench
