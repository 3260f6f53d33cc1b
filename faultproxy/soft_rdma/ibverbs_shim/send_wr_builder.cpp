#include "faultproxy/soft_rdma/ibverbs_shim/send_wr_builder.h"

#include "faultproxy/soft_rdma/ibverbs_shim/shim_objects.h"

namespace moonquake::standin {

WorkBuilder::WorkBuilder(ibv_qp_ex& qp, const ibv_qp_cap& cap) : qp_(qp), cap_(cap) {
  using std::uint32_t, std::uint64_t;
  qp.wr_start = [](ibv_qp_ex* self) { of(self).start(); };
  qp.wr_complete = [](ibv_qp_ex* self) { return of(self).complete(); };
  qp.wr_abort = [](ibv_qp_ex* self) { of(self).mutex_.unlock(); };

  qp.wr_send = [](ibv_qp_ex* self) { of(self).begin(IBV_WR_SEND); };
  qp.wr_send_imm = [](ibv_qp_ex* self, __be32 immediate) {
    of(self).begin(IBV_WR_SEND_WITH_IMM, 0, 0, immediate);
  };
  qp.wr_rdma_read = [](ibv_qp_ex* self, uint32_t rkey, uint64_t addr) {
    of(self).begin(IBV_WR_RDMA_READ, rkey, addr);
  };
  qp.wr_rdma_write = [](ibv_qp_ex* self, uint32_t rkey, uint64_t addr) {
    of(self).begin(IBV_WR_RDMA_WRITE, rkey, addr);
  };
  qp.wr_rdma_write_imm = [](ibv_qp_ex* self, uint32_t rkey, uint64_t addr, __be32 immediate) {
    of(self).begin(IBV_WR_RDMA_WRITE_WITH_IMM, rkey, addr, immediate);
  };

  qp.wr_set_sge = [](ibv_qp_ex* self, uint32_t lkey, uint64_t addr, uint32_t length) {
    const ibv_sge sge{addr, length, lkey};
    of(self).setBuffers({&sge, 1});
  };
  qp.wr_set_sge_list = [](ibv_qp_ex* self, std::size_t count, const ibv_sge* sges) {
    of(self).setBuffers({sges, count});
  };
  qp.wr_set_inline_data = [](ibv_qp_ex* self, void* addr, std::size_t length) {
    const ibv_data_buf buffer{addr, length};
    of(self).setInline({&buffer, 1});
  };
  qp.wr_set_inline_data_list = [](ibv_qp_ex* self, std::size_t count, const ibv_data_buf* buffers) {
    of(self).setInline({buffers, count});
  };
}

WorkBuilder& WorkBuilder::of(ibv_qp_ex* qp) { return *static_cast<Qp*>(qp)->builder; }

void WorkBuilder::start() {
  mutex_.lock();
  count_ = 0;
  error_ = 0;
}

void WorkBuilder::begin(ibv_wr_opcode opcode, std::uint32_t rkey, std::uint64_t addr,
                        __be32 immediate) {
  if (error_ == 0 && count_ == cap_.max_send_wr) error_ = ENOMEM;
  if (error_ != 0) return;
  if (count_ == drafts_.size()) drafts_.emplace_back();
  Draft& draft = drafts_[count_++];
  draft.sges.clear();
  // Here it is the setter, and not this flag, that makes data inline.
  draft.work = {.wr_id = qp_.wr_id,
                .opcode = opcode,
                .send_flags = qp_.wr_flags & ~unsigned{IBV_SEND_INLINE}};
  draft.work.imm_data = immediate;
  draft.work.wr.rdma = {addr, rkey};
}

void WorkBuilder::setBuffers(std::span<const ibv_sge> sges) {
  if (error_ == 0 && (count_ == 0 || sges.size() > cap_.max_send_sge)) error_ = EINVAL;
  if (error_ == 0) drafts_[count_ - 1].sges.assign(sges.begin(), sges.end());
}

/// The program may reuse its buffers as soon as this returns.
void WorkBuilder::setInline(std::span<const ibv_data_buf> buffers) {
  if (error_ == 0 && count_ == 0) error_ = EINVAL;
  if (error_ != 0) return;
  Draft& draft = drafts_[count_ - 1];
  std::vector<std::byte>& data = draft.inline_data;
  data.clear();
  for (const ibv_data_buf& buffer : buffers) {
    if (buffer.length > cap_.max_inline_data - data.size()) {
      error_ = EINVAL;
      return;
    }
    const auto* bytes = static_cast<const std::byte*>(buffer.addr);
    data.insert(data.end(), bytes, bytes + buffer.length);
  }
  draft.work.send_flags |= IBV_SEND_INLINE;
  draft.sges = {
      {reinterpret_cast<std::uintptr_t>(data.data()), static_cast<std::uint32_t>(data.size())}};
}

int WorkBuilder::complete() {
  const std::lock_guard lock(mutex_, std::adopt_lock);
  if (error_ != 0 || count_ == 0) return errorNumber(error_);
  for (std::size_t i = 0; i < count_; ++i) {
    Draft& draft = drafts_[i];
    draft.work.next = i + 1 < count_ ? &drafts_[i + 1].work : nullptr;
    draft.work.sg_list = draft.sges.data();
    draft.work.num_sge = static_cast<int>(draft.sges.size());
  }
  ibv_send_wr* refused = nullptr;
  return ibv_post_send(&qp_.qp_base, &drafts_.front().work, &refused);
}

}  // namespace moonquake::standin
