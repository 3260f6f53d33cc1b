version: 1
description: CUDA IPC is chosen first, and the tasks that it fails move to staged TCP.
tags: [gpu, tcp]
modes: [live]
duration: 200ms
transports: [nvlink, tcp]
engine: {verify_checksums: true}
nodes: {a: {nics: 0}, b: {nics: 0}}
workload:
  - {from: a, to: b, memory: cuda, op: mixed, size: 1..256KiB, batch: 4}
faults:
  - {do: status_corrupt, node: a, transport: nvlink, at: 50ms, limit: 4}
  - {do: submit_fail, node: a, transport: nvlink, at: 100ms, limit: 2}
expect: {failed: 0, bytes/nvlink: "> 0", bytes/tcp: "> 0"}
