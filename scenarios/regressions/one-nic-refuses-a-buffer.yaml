version: 1
description: >
  A NIC at each end fails to register the buffers, though not its probe buffer. The third pair of
  NICs carries the traffic until it is partitioned; by then the others have registered the buffers.
tags: [rdma]
duration: 1200ms
nodes: {a: {nics: 3}, b: {nics: 3}}
transports: [rdma]
workload:
  - {from: a, to: b, op: mixed, size: 16KiB..160KiB, inflight: 1, rate: 50/s, start: 20ms}
faults:
  - {do: verbs_fail, node: a, call: reg_mr, nic: 0, at: 1ms, for: 200ms}
  - {do: verbs_fail, node: b, call: reg_mr, nic: 1, at: 1ms, for: 200ms}
  - {do: reregister, node: b, at: 2ms}
  - {do: partition, node: a, nic: 2, at: 1s}
expect:
  - {between: 60ms..200ms, failed: 0, completed: 7, stall: "<= 1ms"}
  - {between: 200ms..1200ms, failed: 0, stall: "<= 50ms"}
