version: 1
description: >
  First one rail is partitioned, then all RDMA, then everything for longer than the deadline. Only
  the last may fail tasks, and they must end on time.
tags: [network]
duration: 3s
nodes: {a: {nics: 2}, b: {nics: 2}}
engine: {transfer_timeout: 300ms}
workload:
  - {from: a, to: b, op: mixed, size: 16KiB..96KiB, rate: 50/s, notify: true}
faults:
  - {do: partition, node: b, nic: 0, at: 100ms, for: 900ms}
  - {do: partition, node: a, only: rdma, one_way: true, at: 400ms, for: 600ms}
  - {do: partition, node: b, at: 1500ms, for: 500ms}
expect:
  - {between: 0..400ms, failed: 0, bytes/tcp: 0, stall: "<= 50ms"}
  # In a live run, a slow machine may need longer than the deadline to abandon both rails.
  - {modes: sim, between: 400ms..1s, failed: 0, bytes/rdma: 0, completed: ">= 20"}
  - {between: 1500ms..2s, completed: 0, failed/timeout: ">= 4"}
  - {between: 2500ms..3s, failed: 0, completed: 25}
