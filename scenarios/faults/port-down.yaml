version: 1
description: >
  A port goes down at each end in turn, and then every port goes down with no async event. Traffic
  fails over to the other rail, then to TCP, and finally returns to RDMA.
tags: [rdma]
duration: 1500ms
nodes: {a: {nics: 2}, b: {nics: 2}}
workload:
  - {from: a, to: b, op: mixed, size: 16KiB..128KiB}
faults:
  - {do: port_down, node: a, nic: 0, at: 20ms, when: task_submitted, for: 50ms}
  - {do: port_down, node: b, nic: 1, at: 200ms, when: task_submitted, for: 50ms}
  - {do: port_down, node: a, silent: true, at: 400ms, for: 200ms}
expect:
  - {failed: 0, bytes/tcp: "> 0", stall: "<= 100ms"}
  - {between: 0..390ms, bytes/tcp: 0, stall: "<= 5ms"}
  - {between: 1400ms..1500ms, bytes/tcp: 0}
