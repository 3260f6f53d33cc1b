version: 1
source: https://github.com/vllm-project/vllm/issues/44238
description: >
  Hashes taken at completion differed when large and small writes ran together. The report is of GPU
  memory, and this is its traffic on host memory.
tags: [rdma, tcp]
duration: 50ms
nodes: {a: {nics: 2}, b: {nics: 2}, no-nic: {nics: 0}}
workload:
  - {from: [a, no-nic], to: b, size: 512KiB..1MiB, notify: true}
  - {from: [a, no-nic], to: b, size: 1..4KiB, batch: 8, rate: 500/s, notify: true}
faults:
  - {do: delay, jitter: 50us}
expect: {failed: 0, completed: 410}
