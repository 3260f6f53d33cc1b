version: 1
source: https://github.com/vllm-project/vllm/issues/44238
description: >
  Hashes of GPU memory, taken at completion, differed when large and small writes ran together. Here
  they arrive by GPUDirect, by staged RDMA and by TCP, and a kernel checks each.
tags: [gpu, rdma, tcp]
modes: [live]
duration: 50ms
nodes:
  direct: {nics: 2}
  staged: {nics: 2, engine: {transports/rdma/gpu_direct: false}}
  no-nic: {nics: 0}
workload:
  - {from: [direct, staged, no-nic], to: [direct, staged], memory: cuda, size: 512KiB..1MiB, notify: true}
  - {from: [direct, staged, no-nic], to: [direct, staged], memory: cuda, size: 1..4KiB, batch: 8, rate: 200/s, notify: true}
faults:
  - {do: delay, jitter: 50us}
expect: {failed: 0, bytes/rdma: "> 0", bytes/tcp: "> 0"}
