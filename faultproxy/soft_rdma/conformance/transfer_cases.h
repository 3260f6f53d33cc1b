// Cases in which data moves, or is refused for its keys, bounds or permissions.
#pragma once

#include <algorithm>

#include "faultproxy/soft_rdma/conformance/conformance_case.h"

namespace moonquake::soft::testing {

inline Cases happyCases() {
  const auto happy = [](ibv_wr_opcode opcode) {
    return [=](Rig& rig) {
      rig.detailed = true;
      const std::string outcome = one(opcode, 5000, [](Rig&, Work&) {})(rig);
      const bool same = std::equal(&rig.a.buffer[0], &rig.a.buffer[5000], rig.b.buffer.begin());
      return outcome + (same ? "" : " garbled");
    };
  };
  const auto scattered = [](ibv_wr_opcode opcode) {
    return [=](Rig& rig) {
      Work work = rig.work(opcode, 0);
      work.sges = {rig.a.piece(9000, 1500), rig.a.piece(20, 1), rig.a.piece(3000, 2000)};
      const std::string outcome = rig.run({work});
      const auto& [a, b] = std::tie(rig.a.buffer, rig.b.buffer);
      const bool same = std::equal(&a[9000], &a[10500], &b[0]) && a[20] == b[1500] &&
                        std::equal(&a[3000], &a[5000], &b[1501]);
      return outcome + (same ? "" : " garbled");
    };
  };
  const auto unsignalled = [](Rig& rig) {
    std::vector<Work> list = rig.writes(3);
    list[0].wr.send_flags = list[1].wr.send_flags = 0;
    return rig.run(list);
  };
  const std::string nothing = "sent[1:OK] moved=0 RTS/RTS";
  return {
      {"write", "sent[1:OK RDMA_WRITE 5000] moved=5000 RTS/RTS", happy(kWrite)},
      {"read", "sent[1:OK RDMA_READ 5000] moved=5000 RTS/RTS", happy(kRead)},
      {"send", "sent[1:OK SEND 5000] received[100:OK RECV 5000] moved=5000 RTS/RTS", happy(kSend)},
      {"write_imm",
       "sent[1:OK RDMA_WRITE 5000 imm=0] received[100:OK RECV_RDMA_WITH_IMM 5000 imm=4660] "
       "moved=5000 RTS/RTS",
       happy(kWriteImm)},
      {"write.gathered", "sent[1:OK] moved=3501 RTS/RTS", scattered(kWrite)},
      {"read.scattered", "sent[1:OK] moved=3501 RTS/RTS", scattered(kRead)},
      {"write.inline_is_copied_at_once_and_needs_no_key", "sent[1:OK] moved=64 RTS/RTS",
       [](Rig& rig) {
         Work work = rig.work(kWrite, 64);
         work.wr.send_flags |= IBV_SEND_INLINE;
         work.sges[0].lkey = kBadKey;
         rig.a.post({work});
         std::fill_n(rig.a.buffer.begin(), 64, 0);
         return rig.outcome();
       }},
      {"unsignalled", "sent[3:OK] moved=192 RTS/RTS", unsignalled},
      {"unsignalled.sq_sig_all",
       "sent[1:OK 2:OK 3:OK] moved=192 RTS/RTS",
       unsignalled,
       {.signal_all = true}},
      {"empty.no_sge", nothing, one(kWrite, 0, [](Rig&, Work& w) { w.sges.clear(); })},
      {"empty.bad_lkey", nothing, one(kWrite, 0, [](Rig&, Work& w) { w.sges[0].lkey = kBadKey; })},
      {"empty.write_bad_rkey", nothing,
       one(kWrite, 0, [](Rig&, Work& w) { w.wr.wr.rdma.rkey = kBadKey; })},
      {"empty.read_bad_rkey", nothing,
       one(kRead, 0, [](Rig&, Work& w) { w.wr.wr.rdma.rkey = kBadKey; })},
  };
}

inline constexpr const char* kAccessRefused =
    "sent[1:REM_ACCESS_ERR] received[100:FLUSH] moved=0 ERR/ERR b[QP_ACCESS_ERR]";

/// The same for a write and for a read.
inline Cases accessCases(const std::string& name, ibv_wr_opcode op, unsigned permission) {
  const auto past_end = [op](std::uint32_t length, int excess) {
    return one(op, length, [=](Rig& rig, Work& w) {
      w.wr.wr.rdma.remote_addr = rig.b.addressOf(rig.b.settings.buffer_bytes - length + excess);
    });
  };
  const auto with_rkey = [op](const std::function<std::uint32_t(End&)>& make) {
    return one(op, 64, [=](Rig& rig, Work& w) { w.wr.wr.rdma.rkey = make(rig.b); });
  };
  return {
      {name + ".bad_rkey", kAccessRefused, with_rkey([](End&) { return kBadKey; })},
      {name + ".deregistered_rkey", kAccessRefused, with_rkey([](End& b) {
         ibv_mr* mr = must(b.verbs.regMr(b.pd, b.buffer.data(), 64, kAllAccess), "regMr");
         const std::uint32_t rkey = mr->rkey;
         must(b.verbs.deregMr(mr), "deregMr");
         return rkey;
       })},
      {name + ".rkey_of_other_pd", kAccessRefused,
       with_rkey([](End& b) { return b.registerAgain(kAllAccess, true)->rkey; })},
      {name + ".mr_lacks_permission", kAccessRefused,
       with_rkey([=](End& b) { return b.registerAgain(kAllAccess & ~permission)->rkey; })},
      {name + ".ends_at_last_byte", "sent[1:OK] moved=64 RTS/RTS", past_end(64, 0)},
      {name + ".one_past_end", kAccessRefused, past_end(64, 1)},
      {name + ".one_past_end_8_packets", kAccessRefused, past_end(8192, 1)},
      {name + ".one_before_start", kAccessRefused,
       one(op, 64, [](Rig&, Work& w) { --w.wr.wr.rdma.remote_addr; })},
      {name + ".qp_lacks_permission",
       "sent[1:REM_INV_REQ_ERR] received[100:FLUSH] moved=0 ERR/ERR b[QP_REQ_ERR]",
       one(op, 64, [](Rig&, Work&) {}),
       {.qp_access = kAllAccess & ~permission}},
      {name + ".bad_lkey", "sent[1:LOC_PROT_ERR] moved=0 ERR/RTS",
       one(op, 64, [](Rig&, Work& w) { w.sges[0].lkey = kBadKey; })},
      {name + ".local_one_past_end_8_packets", "sent[1:LOC_PROT_ERR] moved=7168 ERR/RTS",
       one(op, 8192,
           [](Rig& rig, Work& w) {
             w.sges[0].addr = rig.a.addressOf(rig.a.settings.buffer_bytes - 8191);
           })},
  };
}

inline Cases failureCases() {
  const auto third_of_five = [](const std::function<void(Work&)>& spoil) {
    return [=](Rig& rig) {
      std::vector<Work> list = rig.writes(5);
      for (const int i : {1, 2, 3}) list[i].wr.send_flags = 0;
      spoil(list[2]);
      return rig.run(list);
    };
  };
  const auto send_into = [](std::uint32_t length, bool good_key) {
    return [=](Rig& rig) {
      const std::uint32_t lkey = good_key ? rig.b.mr->lkey : kBadKey;
      must(rig.b.tryReceive(99, {{rig.b.addressOf(0), length, lkey}}), "postRecv");
      return one(kSend, 64, [](Rig&, Work&) {})(rig);
    };
  };
  return {
      {"read.into_read_only_mr", "sent[1:LOC_PROT_ERR] moved=0 ERR/RTS",
       one(kRead, 64, [](Rig& rig, Work& w) { w.sges[0].lkey = rig.a.registerAgain(0)->lkey; })},
      {"send.receive_too_small",
       "sent[1:REM_INV_REQ_ERR] received[99:LOC_LEN_ERR 100:FLUSH] moved=0 ERR/ERR",
       send_into(63, true)},
      {"send.receive_bad_lkey",
       "sent[1:REM_OP_ERR] received[99:LOC_QP_OP_ERR 100:FLUSH] moved=0 ERR/ERR",
       send_into(64, false)},
      {"third_of_five.bad_rkey",
       "sent[1:OK 3:REM_ACCESS_ERR 4:FLUSH 5:FLUSH] moved=128 ERR/ERR b[QP_ACCESS_ERR]",
       third_of_five([](Work& w) { w.wr.wr.rdma.rkey = kBadKey; })},
      {"third_of_five.bad_lkey", "sent[1:OK 3:LOC_PROT_ERR 4:FLUSH 5:FLUSH] moved=128 ERR/RTS",
       third_of_five([](Work& w) { w.sges[0].lkey = kBadKey; })},
      {"recovery_by_reset", "sent[2:OK] moved=64 RTS/RTS",
       [](Rig& rig) {
         one(kWrite, 64, [](Rig&, Work& w) { w.wr.wr.rdma.rkey = kBadKey; })(rig);
         rig.a.restartIn(IBV_QPS_RTS);
         rig.b.restartIn(IBV_QPS_RTS);
         return rig.run({rig.work(kWrite, 64, 2)});
       }},
      {"dereg.source_of_stalled_send",
       "sent[1:LOC_PROT_ERR] moved=0 ERR/RTS",
       [](Rig& rig) {
         rig.a.post({rig.work(kSend, 64)});
         rig.wait(50ms);
         rig.a.deregister();
         return rig.outcome();
       },
       {.rnr_retries = 7, .rnr_timer = 20}},
      {"dereg.posted_receive", "sent[1:REM_OP_ERR] received[100:LOC_QP_OP_ERR] moved=0 ERR/ERR",
       one(kSend, 64, [](Rig& rig, Work&) { rig.b.deregister(); })},
      {"dereg.target_in_mid_write",
       "sent[1:REM_ACCESS_ERR] moved=part ERR/ERR b[QP_ACCESS_ERR]",
       [](Rig& rig) {
         rig.a.post({rig.work(kWrite, 16 << 20)});
         const volatile std::uint8_t& first = rig.b.buffer[0];
         for (int i = 0; i < 100'000 && first == 0; ++i) rig.wait(10us);
         rig.b.deregister();
         const std::string landed = std::to_string(rig.moved());
         std::string outcome = rig.outcome();
         const std::size_t at = outcome.find("=" + landed + " ");
         if (at == std::string::npos || landed == "0") return outcome + " after " + landed;
         return outcome.replace(at + 1, landed.size(), "part");
       },
       {.buffer_bytes = 16 << 20, .timeout = 20}},
  };
}

}  // namespace moonquake::soft::testing
