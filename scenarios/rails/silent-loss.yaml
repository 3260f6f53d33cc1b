version: 1
description: >
  One of four rails is lost during a striped task, with no error or event. The watchdog must detect
  it, and the dead rail must delay no later task.
tags: [rdma, rails]
duration: 300ms
nodes: {a: {nics: 4}, b: {nics: 4}}
workload:
  - {from: a, to: b, op: mixed, size: 512KiB, inflight: 1}
faults:
  - {do: partition, node: a, nic: 0, at: 20ms, when: task_submitted, after: 0..10us}
  - {do: port_down, node: any, nic: 1, silent: true, at: 100ms, when: task_submitted, after: 0..10us}
expect:
  - {failed: 0, bytes/tcp: 0, stall: "<= 50ms"}
  - {between: 200ms..300ms, completed: 10, stall: "<= 1ms"}
