version: 1
description: >
  For `moonquake sweep`: two nodes start, connect, move data both ways over RDMA and TCP, replace
  their buffers, shut down with work in flight and restart.
tags: [sweep]
duration: 150ms
nodes: {a: {nics: 2}, b: {nics: 2}}
workload:
  - {from: a, to: b, op: mixed, size: 1..100KiB, batch: 2, notify: true}
  - {from: b, to: a, op: mixed, size: 1..100KiB, rate: 50/s, hint: tcp}
faults:
  - {do: reregister, node: b, at: 15ms}
  - {do: stop, node: a, at: 30ms, when: task_submitted, for: 5ms}
