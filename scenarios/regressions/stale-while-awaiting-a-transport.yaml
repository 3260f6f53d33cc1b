version: 1
description: >
  TCP is partitioned, so a task waits for the peer's RDMA to come up, and meanwhile the peer
  replaces the buffer. The task must fail as stale before its deadline, so that the segment is
  reopened.
tags: [rdma, tcp]
modes: [sim]
duration: 2s
nodes: {a: {}, b: {}}
workload:
  - {from: a, to: b, size: 1, rate: 3/s}
faults:
  - {do: install_fail, node: b, for: 1ns}
  - {do: unregister, at: 0, for: 1ns}
  - {do: partition, only: tcp}
expect:
  - {failed/stale: "> 0", failed/timeout: 0}
  - {between: 1.2s..2s, completed: ">= 1", failed: 0}
