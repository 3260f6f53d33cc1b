version: 1
description: CQs overrun under load. Each is replaced, with its QPs.
tags: [rdma]
duration: 300ms
nodes: {a: {nics: 2}, b: {nics: 2}}
workload:
  - {from: a, to: b, op: mixed, size: 16KiB..160KiB, rate: 200/s}
faults:
  - {do: cq_overrun, node: any, when: task_submitted, after: 0..20us, every: 20ms, times: 10}
expect: {failed: 0, completed: 60, bytes/tcp: 0, stall: "<= 5ms"}
