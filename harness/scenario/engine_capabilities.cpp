#include "harness/scenario/engine_capabilities.h"

namespace moonquake::harness {

EngineCapabilities classicLibraryCapabilities(const std::string& path) {
  return {.description = "a library",
          .interface_name = "the classic interface",
          .scorecard_name = path,

          .modes = {RunMode::kLive},
          .runs_by_launcher = false,
          .uses_env = false,
          .uses_metadata_store = false,
          .transfers_gpu_memory = false,
          .has_same_host_transports = false,
          .has_batch_callbacks = false,

          .has_cancel = false,
          .has_fence = false,
          .has_batch_status = false,
          .has_manual_failover = false,
          .has_named_segments = false,
          .has_request_timeout = false,
          .has_request_priority = false,
          .has_transport_hint = false,
          .has_transport_hooks = false,

          .emits_events = false,
          .reports_failure_reasons = false,
          .reports_transport = false,
          .lists_peer_buffers = false,

          .handles_pin_registrations = false,
          .fails_tasks_predictably = false,
          .expires_tcp_writes = false,
          .has_resource_bounds = false,
          .stops_serving_at_once = false,
          .allows_calls_during_shutdown = false,
          .shuts_down_promptly = false};
}

}  // namespace moonquake::harness
