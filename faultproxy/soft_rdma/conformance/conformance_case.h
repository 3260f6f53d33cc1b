// A case of the conformance suite: something done to two devices, and what must come of it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "faultproxy/soft_rdma/conformance/qp_pair_fixture.h"

namespace moonquake::soft::testing {

struct Case {
  std::string name;
  std::string outcome;  ///< In the form of `Rig::outcome`, where that fits.
  std::function<std::string(Rig&)> run;
  Settings settings;
};

using Cases = std::vector<Case>;

inline constexpr ibv_wr_opcode kWrite = IBV_WR_RDMA_WRITE;
inline constexpr ibv_wr_opcode kWriteImm = IBV_WR_RDMA_WRITE_WITH_IMM;
inline constexpr ibv_wr_opcode kRead = IBV_WR_RDMA_READ;
inline constexpr ibv_wr_opcode kSend = IBV_WR_SEND;
inline constexpr std::uint32_t kBadKey = 0x7fabcd00;

/// One work request, altered by `change`, while the responder has receive 100 posted.
inline std::function<std::string(Rig&)> one(ibv_wr_opcode opcode, std::uint32_t length,
                                            const std::function<void(Rig&, Work&)>& change) {
  return [=](Rig& rig) {
    Work work = rig.work(opcode, length);
    rig.b.receive(100);
    change(rig, work);
    return rig.run({work});
  };
}

}  // namespace moonquake::soft::testing
