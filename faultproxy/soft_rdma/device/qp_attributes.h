// The rules of `ibv_create_qp` and `ibv_modify_qp` for a reliable connection.
#pragma once

#include <infiniband/verbs.h>

namespace moonquake::soft {

class Port;

// Each returns 0, or the errno of the refusal.
int checkCreation(const ibv_qp_init_attr& init);
int checkModification(ibv_qp_state state, const ibv_qp_attr& wanted, int mask, const Port& port);

/// Copies the attributes that `mask` names, but for the state, cut to their widths in hardware.
void copyAttributes(const ibv_qp_attr& from, int mask, ibv_qp_attr& to);

}  // namespace moonquake::soft
