// The extended posting calls, from `ibv_wr_start` to `ibv_wr_complete`, as one `ibv_post_send`.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

namespace moonquake::standin {

class WorkBuilder {
 public:
  static constexpr std::uint64_t kOperations =
      IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | IBV_QP_EX_WITH_SEND |
      IBV_QP_EX_WITH_SEND_WITH_IMM | IBV_QP_EX_WITH_RDMA_READ;

  /// Fills in the calls of `qp`, which is a `Qp` and is to own this.
  WorkBuilder(ibv_qp_ex& qp, const ibv_qp_cap& cap);

 private:
  struct Draft {
    ibv_send_wr work{};
    std::vector<ibv_sge> sges;
    std::vector<std::byte> inline_data;
  };

  static WorkBuilder& of(ibv_qp_ex* qp);

  void start();
  void begin(ibv_wr_opcode opcode, std::uint32_t rkey = 0, std::uint64_t addr = 0,
             __be32 immediate = 0);
  void setBuffers(std::span<const ibv_sge> sges);
  void setInline(std::span<const ibv_data_buf> buffers);
  int complete();

  ibv_qp_ex& qp_;
  ibv_qp_cap cap_;
  std::mutex mutex_;           ///< Held from the start to the end, as a provider's is.
  std::vector<Draft> drafts_;  ///< Only grows, so that posting allocates nothing.
  std::size_t count_ = 0;
  int error_ = 0;
};

}  // namespace moonquake::standin
