// Shared receive queues, which the engine does not use and `Verbs` therefore lacks. The software
// device is one of these too. Its rules are those of `Verbs`, whose PDs and QPs it works with.
#pragma once

#include <infiniband/verbs.h>

namespace moonquake {

class SharedReceives {
 public:
  virtual ~SharedReceives() = default;

  virtual ibv_srq* createSrq(ibv_pd* pd, ibv_srq_init_attr* init) = 0;
  virtual int destroySrq(ibv_srq* srq) = 0;
  virtual int postSrqRecv(ibv_srq* srq, ibv_recv_wr* work, ibv_recv_wr** refused) = 0;
};

}  // namespace moonquake
