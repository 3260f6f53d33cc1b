version: 1
source: https://github.com/ai-dynamo/nixl/issues/1986
description: >
  A peer restarted while its keys were being imported, and an endpoint was closed on one thread and
  used on another.
tags: [rdma, restart]
duration: 600ms
nodes: {a: {nics: 2}, b: {nics: 2}}
engine: {enable_progress_worker: true}
workload:
  - {from: a, to: b, op: mixed, size: 16KiB, rate: 500/s}
faults:
  - {do: kill, node: b, at: 1ms, for: 100us}
  - {do: kill, node: b, at: 2ms, when: handshake_received, after: 0..10us, for: 100us..2ms, every: 3ms, times: 8}
expect:
  - {failed: ">= 2", failed/timeout: 0}
  # In a live run, the events that trigger the faults come later on a slow machine.
  - {modes: sim, between: 150ms..200ms, failed: 0, completed: 25, bytes/tcp: 0}
