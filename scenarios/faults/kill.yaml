version: 1
description: >
  Either end is killed with work in flight, and restarts with the same addresses. No write of a dead
  process lands in its successor's memory, or over what its successor sends.
tags: [restart]
duration: 400ms
nodes: {a: {}, b: {}}
workload:
  - {from: a, to: b, op: mixed, size: 16KiB..128KiB, rate: 500/s, notify: true}
faults:
  - {do: kill, node: b, at: 30ms, when: task_submitted, after: 0..20us, for: 20ms}
  # The last write of the first `a` is still in the network when the second has reused its slot.
  - {do: hold, node: a, only: rdma, at: 100ms, for: 120ms}
  - {do: kill, node: a, at: 105ms, for: 5ms}
expect:
  - {failed/peer_down: "> 0", failed/stale: ">= 1", failed/timeout: 0}
  # In a live run, how many tasks a fault catches depends on the machine's speed.
  - {modes: sim, failed/peer_down: ">= 8"}
  - {between: 300ms..400ms, failed: 0, completed: 50}
