version: 1
source: https://github.com/kvcache-ai/Mooncake/issues/3637
description: >
  Handshakes failed until the work queue was full, and the worker then blocked on its own queue.
  Here the queue for one peer fills, and another peer must be unaffected.
tags: [rdma]
duration: 500ms
nodes: {a: {}, broken: {}, healthy: {}}
transports: [rdma]
engine: {max_pending_tasks: 16}
workload:
  - {from: a, to: broken, size: 4KiB, batch: 4, inflight: 8, rate: 200/s}
  - {from: a, to: healthy, size: 4KiB, expect: {completed: 50, stall: "<= 1ms"}}
faults:
  - {do: verbs_fail, node: broken, call: create_qp, for: 300ms}
expect:
  - {failed/timeout: 0, connects: "<= 20"}
  - {between: 400ms..500ms, failed: 0, completed: 90}
