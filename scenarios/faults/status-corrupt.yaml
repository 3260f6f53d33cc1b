version: 1
description: >
  RDMA reports successful attempts as failed or timed out. Each fails over to TCP and completes.
tags: [transport, failover]
duration: 300ms
nodes: {a: {}, b: {}}
workload:
  - {from: a, to: b, op: mixed, size: 4KiB..64KiB, batch: 2, rate: 500/s, notify: true}
faults:
  - {do: status_corrupt, node: a, at: 50ms, for: 50ms}
  - {do: status_corrupt, node: a, as: timeout, at: 150ms, for: 50ms, chance: 0.5}
expect:
  - {failed: 0, completed: 300}
  - {between: 50ms..100ms, bytes/rdma: 0, failovers: 50}
  - {between: 200ms..300ms, bytes/tcp: 0}
