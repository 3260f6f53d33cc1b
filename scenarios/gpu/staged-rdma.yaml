version: 1
description: >
  Without GPUDirect, RDMA goes through bounce buffers at one end or both, while QPs are torn down,
  tasks are cancelled and memory is unregistered.
tags: [gpu, rdma]
duration: 400ms
transports: [rdma]
engine: {transports/rdma/gpu_direct: false}
nodes: {a: {nics: 2}, b: {nics: 2}, host: {nics: 2}}
workload:
  - {from: a, to: b, memory: cuda, op: mixed, size: 1..1MiB, batch: 2, rate: 50/s, notify: true}
  - {from: host, to: b, op: mixed, size: 1..64KiB, batch: 2}
  - {from: a, to: host, op: mixed, size: 1..64KiB, batch: 2}
faults:
  - {do: qp_teardown, node: any, at: 20ms, every: 50ms}
  - {do: cancel, node: a, when: task_submitted, at: 50ms, every: 70ms}
  - {do: free_batch, node: a, when: task_submitted, at: 100ms}
  - {do: reregister, node: b, when: task_submitted, at: 200ms}
  - {do: fence, node: b, when: task_submitted, at: 300ms}
expect: {failed/timeout: 0}
