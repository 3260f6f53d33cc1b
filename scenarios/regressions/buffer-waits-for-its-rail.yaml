version: 1
description: >
  The buffer is not registered on the first rail that connects. The task must wait for the second
  rail, and not fail over.
tags: [rdma]
duration: 100ms
nodes: {a: {nics: 2}, b: {nics: 2}}
workload:
  - {from: a, to: b, size: 4KiB, rate: 50/s}
faults:
  - {do: verbs_fail, node: a, nic: 0, call: reg_mr, at: 0}
expect: {failed: 0, bytes/tcp: 0}
