// Cases that create, modify and destroy verbs objects, with no traffic.
#pragma once

#include <sys/mman.h>

#include "faultproxy/soft_rdma/conformance/conformance_case.h"

namespace moonquake::soft::testing {

inline ConformanceCases registrationCases() {
  constexpr std::size_t kPage = 4096;
  constexpr int kWritable = PROT_READ | PROT_WRITE;
  // This maps three pages, and unmaps the middle one if `with_hole`.
  const auto reg = [](int protection, std::size_t offset, std::size_t length, int access,
                      bool with_hole = false) {
    return [=](QpPairFixture& pair) {
      auto* pages = static_cast<char*>(
          mmap(nullptr, 3 * kPage, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
      if (with_hole) munmap(pages + kPage, kPage);
      ibv_mr* mr = pair.a.verbs.regMr(pair.a.pd, pages + offset, length, access);
      const int error = mr == nullptr ? errno : pair.a.verbs.deregMr(mr);
      munmap(pages, 3 * kPage);
      return errorName(error);
    };
  };
  return {
      {"reg_mr.empty", "EINVAL", reg(kWritable, 0, 0, kAllAccess)},
      {"reg_mr.empty_unaligned", "EINVAL", reg(kWritable, 1, 0, kAllAccess)},
      {"reg_mr.prot_none", "EFAULT", reg(PROT_NONE, 0, kPage, kAllAccess)},
      {"reg_mr.read_only_for_write", "EFAULT", reg(PROT_READ, 0, kPage, kAllAccess)},
      {"reg_mr.read_only_for_read", "OK", reg(PROT_READ, 0, kPage, IBV_ACCESS_REMOTE_READ)},
      {"reg_mr.partly_unmapped", "EFAULT", reg(kWritable, 0, 3 * kPage, kAllAccess, true)},
      {"reg_mr.remote_write_alone", "EINVAL", reg(kWritable, 0, kPage, IBV_ACCESS_REMOTE_WRITE)},
      {"reg_mr.relaxed_ordering", "OK",
       reg(kWritable, 0, kPage, kAllAccess | IBV_ACCESS_RELAXED_ORDERING)},
      {"reg_mr.on_demand", "EINVAL", reg(kWritable, 0, kPage, kAllAccess | IBV_ACCESS_ON_DEMAND)},
      {"reg_mr.null", "EFAULT",
       [](QpPairFixture& pair) {
         return errorName(pair.a.verbs.regMr(pair.a.pd, nullptr, kPage, 0) == nullptr ? errno : 0);
       }},
      {"dealloc_pd.in_use", "EBUSY",
       [](QpPairFixture& pair) {
         pair.a.destroyQp();
         return errorName(pair.a.verbs.deallocPd(pair.a.pd));
       }},
      {"destroy_cq.in_use", "EBUSY sent[1:OK] moved=64 RTS/RTS",
       [](QpPairFixture& pair) {
         const int error = pair.a.verbs.destroyCq(pair.a.send_cq);
         return errorName(error) + " " + pair.run(pair.writes(1));
       }},
  };
}

inline ConformanceCases modificationCases() {
  const auto reachable_from = [](ibv_qp_state from) {
    return [=](QpPairFixture& pair) {
      std::string reached;
      for (const auto to : {IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QPS_ERR}) {
        pair.a.resetTo(from);
        ibv_qp_attr attr = pair.a.attributesFor(to);
        const int error =
            pair.a.verbs.modifyQp(pair.a.qp, &attr, to == from ? IBV_QP_STATE : requiredMask(to));
        if (error != EINVAL || pair.a.state() != from) append(reached, nameOf(pair.a.state()));
      }
      return reached;
    };
  };
  const auto altered = [](ibv_qp_state to, const std::function<void(ibv_qp_attr&, int&)>& alter) {
    return [=](QpPairFixture& pair) {
      pair.a.resetTo(static_cast<ibv_qp_state>(to - 1));
      ibv_qp_attr attr = pair.a.attributesFor(to);
      int mask = requiredMask(to);
      alter(attr, mask);
      const int error = pair.a.verbs.modifyQp(pair.a.qp, &attr, mask);
      return errorName(error) + " " + nameOf(pair.a.state());
    };
  };
  const auto without_each_bit = [altered](ibv_qp_state to) {
    return [=](QpPairFixture& pair) {
      std::string outcomes;
      for (int bit = IBV_QP_STATE << 1; bit <= IBV_QP_DEST_QPN; bit <<= 1) {
        if ((requiredMask(to) & bit) == 0) continue;
        const std::string outcome =
            altered(to, [=](ibv_qp_attr&, int& mask) { mask &= ~bit; })(pair);
        if (outcomes != outcome) append(outcomes, outcome);
      }
      return outcomes;
    };
  };
  using Attr = ibv_qp_attr;
  return {
      {"modify_qp.from_RESET", "RESET INIT", reachable_from(IBV_QPS_RESET)},
      {"modify_qp.from_INIT", "RESET INIT RTR ERR", reachable_from(IBV_QPS_INIT)},
      {"modify_qp.from_RTR", "RESET RTS ERR", reachable_from(IBV_QPS_RTR)},
      {"modify_qp.from_RTS", "RESET RTS ERR", reachable_from(IBV_QPS_RTS)},
      {"modify_qp.from_ERR", "RESET ERR", reachable_from(IBV_QPS_ERR)},
      {"modify_qp.missing_bit_to_INIT", "EINVAL RESET", without_each_bit(IBV_QPS_INIT)},
      {"modify_qp.missing_bit_to_RTR", "EINVAL INIT", without_each_bit(IBV_QPS_RTR)},
      {"modify_qp.missing_bit_to_RTS", "EINVAL RTR", without_each_bit(IBV_QPS_RTS)},
      {"modify_qp.extra_bit", "EINVAL RESET",
       altered(IBV_QPS_INIT, [](Attr&, int& mask) { mask |= IBV_QP_SQ_PSN; })},
      {"modify_qp.port_2", "EINVAL RESET",
       altered(IBV_QPS_INIT, [](Attr& attr, int&) { attr.port_num = 2; })},
      {"modify_qp.not_global", "EINVAL INIT",
       altered(IBV_QPS_RTR, [](Attr& attr, int&) { attr.ah_attr.is_global = 0; })},
      {"modify_qp.empty_gid_index", "ENODATA INIT",
       altered(IBV_QPS_RTR, [](Attr& attr, int&) { attr.ah_attr.grh.sgid_index = 7; })},
      {"modify_qp.timeout_32", "EINVAL RTR",
       altered(IBV_QPS_RTS, [](Attr& attr, int&) { attr.timeout = 32; })},
      {"modify_qp.retry_cnt_8", "OK RTS",
       altered(IBV_QPS_RTS, [](Attr& attr, int&) { attr.retry_cnt = 8; })},
      {"modify_qp.too_many_reads", "EINVAL RTR",
       altered(IBV_QPS_RTS, [](Attr& attr, int&) { attr.max_rd_atomic = 255; })},
  };
}

}  // namespace moonquake::soft::testing
