version: 1
description: >
  NICs read and write GPU memory while rails fail, so that work moves to other rails and to TCP. On
  a real GPU this needs --device, because the software device cannot reach GPU memory and RDMA is
  then staged.
tags: [gpu, rdma]
duration: 400ms
nodes: {a: {nics: 2}, b: {nics: 2}}
workload:
  - {from: a, to: b, memory: cuda, op: mixed, size: 1..256KiB, batch: 4, notify: true}
faults:
  - {do: qp_teardown, node: any, at: 20ms, every: 50ms}
  - {do: status_corrupt, node: a, transport: rdma, chance: 25%}
  - {do: cancel, node: a, when: task_submitted, at: 150ms, every: 60ms}
  - {do: reregister, node: b, at: 250ms}
expect: {failed/timeout: 0, bytes/rdma: "> 0", bytes/tcp: "> 0"}
