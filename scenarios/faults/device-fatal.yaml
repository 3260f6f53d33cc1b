version: 1
description: >
  The only NIC of each end fails in turn, with work in flight. It is reopened, every buffer is
  registered on it again, and the old handle keeps working.
tags: [rdma]
duration: 800ms
nodes: {a: {}, b: {}}
transports: [rdma]
workload:
  - {from: a, to: b, op: mixed, size: 16KiB..128KiB}
faults:
  - {do: device_fatal, node: a, at: 50ms, when: task_submitted, after: 0..20us, for: 1ms..50ms}
  - {do: device_fatal, node: b, at: 300ms, when: task_submitted, after: 0..20us, for: 1ms..50ms}
expect:
  - {failed: 0, stall: "<= 200ms"}
  - {between: 600ms..800ms, completed: 20}
