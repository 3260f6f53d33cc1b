version: 1
description: >
  One of four rails is lost during a task that is striped over all four, in each way that the device
  reports. Only one task is in flight, so nothing hides the stall.
tags: [rdma, rails]
duration: 200ms
nodes: {a: {nics: 4}, b: {nics: 4}}
workload:
  - {from: a, to: b, op: mixed, size: 512KiB, inflight: 1}
faults:
  - {do: port_down, node: any, nic: 0, at: 20ms, when: task_submitted, after: 0..10us, for: 20ms}
  - {do: device_fatal, node: any, nic: 1, at: 60ms, when: task_submitted, after: 0..10us, for: 20ms}
  - {do: qp_teardown, node: a, nic: 2, at: 100ms, when: task_submitted, after: 0..10us}
  - {do: gid_change, node: any, nic: 3, at: 140ms, when: task_submitted, after: 0..10us}
expect: {failed: 0, completed: 20, bytes/tcp: 0, stall: "<= 5ms"}
