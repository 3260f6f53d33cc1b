version: 1
source: https://github.com/kvcache-ai/Mooncake/issues/2832
description: >
  Mappings were cached by address, so a read gave a replaced buffer's old bytes. Here the mappings
  are CUDA IPC's, of a GPU buffer that is registered again and then allocated again.
tags: [gpu, memory, restart]
modes: [live]
duration: 200ms
transports: [nvlink]
nodes: {a: {nics: 0}, b: {nics: 0}}
workload:
  - {from: a, to: b, memory: cuda, op: read, size: 16KiB, rate: 500/s}
faults:
  - {do: reregister, node: b, at: 20ms..22ms, every: 20ms..22ms, times: 3}
  - {do: kill, node: b, at: 101ms, for: 100us}
expect: {bytes/nvlink: "> 0", failed/stale: ">= 1", failed/timeout: 0}
