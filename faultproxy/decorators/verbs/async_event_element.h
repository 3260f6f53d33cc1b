// Which kind of object an asynchronous event names.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

namespace moonquake::faultproxy {

enum class Subject : std::uint8_t { kOther, kQp, kCq, kSrq };

inline Subject subjectOf(const ibv_async_event& event) {
  switch (event.event_type) {
    case IBV_EVENT_CQ_ERR:
      return Subject::kCq;
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_COMM_EST:
    case IBV_EVENT_SQ_DRAINED:
    case IBV_EVENT_PATH_MIG:
    case IBV_EVENT_PATH_MIG_ERR:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
      return Subject::kQp;
    case IBV_EVENT_SRQ_ERR:
    case IBV_EVENT_SRQ_LIMIT_REACHED:
      return Subject::kSrq;
    default:
      return Subject::kOther;
  }
}

}  // namespace moonquake::faultproxy
