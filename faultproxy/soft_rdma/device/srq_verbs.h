// The verbs for shared receive queues (SRQs), which `Verbs` lacks because the engine does not use
// them. The software device implements both interfaces. These calls follow the rules of `Verbs`,
// and work with its PDs and QPs.
#pragma once

#include <infiniband/verbs.h>

namespace moonquake {

class SrqVerbs {
 public:
  virtual ~SrqVerbs() = default;

  virtual ibv_srq* createSrq(ibv_pd* pd, ibv_srq_init_attr* init) = 0;
  virtual int destroySrq(ibv_srq* srq) = 0;
  virtual int postSrqRecv(ibv_srq* srq, ibv_recv_wr* wr, ibv_recv_wr** bad_wr) = 0;
};

}  // namespace moonquake
