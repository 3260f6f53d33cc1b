// Tells which member of `ibv_async_event::element` is valid for an event.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

namespace moonquake::faultproxy {

enum class AsyncEventElement : std::uint8_t { kOther, kQp, kCq, kSrq };

inline AsyncEventElement elementOf(const ibv_async_event& event) {
  switch (event.event_type) {
    case IBV_EVENT_CQ_ERR:
      return AsyncEventElement::kCq;
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_COMM_EST:
    case IBV_EVENT_SQ_DRAINED:
    case IBV_EVENT_PATH_MIG:
    case IBV_EVENT_PATH_MIG_ERR:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
      return AsyncEventElement::kQp;
    case IBV_EVENT_SRQ_ERR:
    case IBV_EVENT_SRQ_LIMIT_REACHED:
      return AsyncEventElement::kSrq;
    default:
      return AsyncEventElement::kOther;
  }
}

}  // namespace moonquake::faultproxy
