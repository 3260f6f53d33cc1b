version: 1
description: >
  Neither end can destroy the QPs that it abandons while their packets are held in the network. The
  QPs are reset instead, so nothing lands late and no task fails.
tags: [rdma]
duration: 1s
nodes: {a: {}, b: {}}
workload:
  - {from: a, to: b, op: mixed, size: 16KiB, rate: 500/s}
faults:
  - {do: verbs_fail, call: destroy_qp, errno: EBUSY, at: 50ms, for: 500ms}
  - {do: hold, node: a, only: rdma, at: 100ms, for: 200ms}
expect: {failed: 0, bytes/tcp: "> 0", stall: "<= 100ms"}
