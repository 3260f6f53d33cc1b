version: 1
description: QPs are torn down with work in flight, at either end and in each way. No task fails.
tags: [rdma]
duration: 600ms
nodes: {a: {nics: 2}, b: {nics: 2}}
workload:
  - {from: a, to: b, op: mixed, size: 32KiB..256KiB, rate: 200/s}
faults:
  - {do: qp_teardown, node: a, at: 50ms, when: task_submitted, after: 0..10us, every: 250ms}
  - {do: qp_teardown, node: b, how: reset, at: 130ms, when: task_submitted, every: 250ms}
  - {do: qp_teardown, node: a, how: destroy, at: 210ms, when: task_submitted, every: 250ms}
expect: {failed: 0, completed: ">= 90", stall: "<= 100ms"}
