// Cases on the queues: posting in each state, flushes, timeouts and overflow.
#pragma once

#include "faultproxy/soft_rdma/conformance/conformance_case.h"

namespace moonquake::soft::testing {

inline Cases postingCases() {
  // What was refused must not run once the QP is ready.
  const auto send_in = [](ibv_qp_state state) {
    return [=](Rig& rig) {
      rig.a.restartIn(state);
      const std::string refusal = rig.a.tryPost(rig.writes(1));
      rig.a.climbTo(IBV_QPS_RTS);
      return refusal + " " + rig.run({rig.work(kWrite, 64, 2, 64)});
    };
  };
  const auto receive_in = [](ibv_qp_state state) {
    return [=](Rig& rig) {
      rig.b.restartIn(state);
      const int error = rig.b.tryReceive(100, {rig.b.piece(0, 64)});
      return errorName(error) + " " + rig.outcome(0s);
    };
  };
  const std::string refused = "EINVAL@1 sent[2:OK] moved=64 RTS/RTS";
  return {
      {"post_send.RESET", refused, send_in(IBV_QPS_RESET)},
      {"post_send.INIT", refused, send_in(IBV_QPS_INIT)},
      {"post_send.RTR", refused, send_in(IBV_QPS_RTR)},
      {"post_send.ERR", "sent[1:FLUSH] moved=0 ERR/RTS",
       one(kWrite, 64, [](Rig& rig, Work&) { rig.a.move(IBV_QPS_ERR); })},
      {"post_send.too_many_sges", "EINVAL@2 sent[1:OK] moved=64 RTS/RTS",
       [](Rig& rig) {
         std::vector<Work> list = rig.writes(3);
         list[1].sges.resize(40, rig.a.piece(0, 1));
         return rig.run(list);
       }},
      {"post_recv.RESET", "EINVAL moved=0 RTS/RESET", receive_in(IBV_QPS_RESET)},
      {"post_recv.INIT", "OK moved=0 RTS/INIT", receive_in(IBV_QPS_INIT)},
      {"post_recv.RTR", "OK moved=0 RTS/RTR", receive_in(IBV_QPS_RTR)},
      {"post_recv.ERR", "OK received[100:FLUSH] moved=0 RTS/ERR", receive_in(IBV_QPS_ERR)},
  };
}

inline Cases teardownCases() {
  const auto destroy = [](End& end) { end.destroyQp(); };
  const auto reset = [](End& end) { end.move(IBV_QPS_RESET); };
  const auto fail = [](End& end) { end.move(IBV_QPS_ERR); };
  const auto outstanding = [](void (*tear)(End&)) {
    return [=](Rig& rig) {
      rig.b.move(IBV_QPS_RESET);
      std::vector<Work> list = rig.writes(3);
      list[1].wr.send_flags = 0;
      rig.a.post(list);
      rig.wait(20ms);
      tear(rig.a);
      return rig.outcome(200ms);
    };
  };
  const auto unpolled = [](void (*tear)(End&)) {
    return [=](Rig& rig) {
      rig.a.post(rig.writes(2));
      rig.wait(500ms);
      tear(rig.a);
      return rig.outcome();
    };
  };
  const auto peer = [](void (*tear)(End&), Duration patience = 3s) {
    return [=](Rig& rig) {
      tear(rig.b);
      return rig.run(rig.writes(2), patience);
    };
  };
  const std::string exceeded = "sent[1:RETRY_EXC_ERR 2:FLUSH] moved=0 ERR/";
  return {
      {"outstanding.to_ERR", "sent[1:FLUSH 2:FLUSH 3:FLUSH] moved=0 ERR/RESET", outstanding(fail)},
      {"outstanding.to_RESET", "moved=0 RESET/RESET", outstanding(reset)},
      {"outstanding.destroyed", "moved=0 gone/RESET", outstanding(destroy)},
      {"unpolled.to_RESET", "sent[1:OK 2:OK] moved=128 RESET/RTS", unpolled(reset)},
      {"unpolled.destroyed", "sent[1:OK 2:OK] moved=128 gone/RTS", unpolled(destroy)},
      {"peer.destroyed", exceeded + "gone", peer(destroy), {.timeout = 10}},
      {"peer.in_RESET", exceeded + "RESET", peer(reset), {.timeout = 10}},
      {"peer.in_ERR", exceeded + "ERR", peer(fail), {.timeout = 10}},
      {"peer.destroyed.no_retries",
       exceeded + "gone",
       peer(destroy),
       {.timeout = 10, .retries = 0}},
      {"peer.destroyed.seven_retries",
       exceeded + "gone",
       peer(destroy, 1s),
       {.timeout = 10, .retries = 7}},
      {"peer.destroyed.no_timeout",
       "moved=0 RTS/gone",
       peer(destroy, 500ms),
       {.timeout = 0, .retries = 0}},
  };
}

inline Cases fullQueueCases() {
  const auto unexpected = [](ibv_wr_opcode opcode) {
    return [=](Rig& rig) { return rig.run({rig.work(opcode, 5000)}); };
  };
  // Seven, because a device may round a queue up to one less than a power of two.
  const auto eight_slowly = [](unsigned flags) {
    return [=](Rig& rig) {
      std::string refusal;
      for (Work& work : rig.writes(8)) {
        work.wr.send_flags = flags;
        append(refusal, rig.a.tryPost({work}));
        rig.wait(20ms);
      }
      return refusal.empty() ? "all accepted" : refusal;
    };
  };
  const std::string not_ready = "sent[1:RNR_RETRY_EXC_ERR] moved=0 ERR/RTS";
  return {
      {"rnr.no_retries", not_ready, unexpected(kSend)},
      {"rnr.three_retries", not_ready, unexpected(kSend), {.rnr_retries = 3, .rnr_timer = 24}},
      {"rnr.write_imm", "sent[1:RNR_RETRY_EXC_ERR] moved=4096 ERR/RTS", unexpected(kWriteImm)},
      {"rnr.seven_waits",
       "moved=0 RTS/RTS, sent[1:OK] received[100:OK] moved=5000 RTS/RTS",
       [](Rig& rig) {
         const std::string waiting = rig.run({rig.work(kSend, 5000)}, 500ms);
         rig.b.receive(100);
         return waiting + ", " + rig.outcome();
       },
       {.rnr_retries = 7, .rnr_timer = 20}},
      {"send_queue.long_list",
       "ENOMEM@8 sent[1:OK 2:OK 3:OK 4:OK 5:OK 6:OK 7:OK] moved=448 RTS/RTS",
       [](Rig& rig) { return rig.run(rig.writes(40)); },
       {.send_depth = 7}},
      {"send_queue.never_signalled", "ENOMEM@8", eight_slowly(0), {.send_depth = 7}},
      {"send_queue.never_polled", "ENOMEM@8", eight_slowly(IBV_SEND_SIGNALED), {.send_depth = 7}},
      {"receive_queue.full", "ENOMEM",
       [](Rig& rig) {
         for (int id = 100; id < 107; ++id) rig.b.receive(id);
         return errorName(rig.b.tryReceive(107, {}));
       }},
      {"cq.overrun",
       "sent[1:OK 2:OK 3:OK 4:OK 5:OK 6:OK 7:OK broken] moved=512 ERR/RTS a[CQ_ERR QP_FATAL]",
       [](Rig& rig) {
         rig.a.post(rig.writes(8));
         rig.wait(500ms);
         return rig.outcome();
       },
       {.cq_entries = 7}},
  };
}

}  // namespace moonquake::soft::testing
