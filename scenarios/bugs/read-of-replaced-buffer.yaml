version: 1
source: https://github.com/kvcache-ai/Mooncake/issues/2832
description: >
  Mappings were cached by address, so a read gave a replaced buffer's old bytes. The report is of
  shared memory; here the same happens to RDMA keys and TCP streams.
tags: [memory, restart]
duration: 200ms
nodes: {a: {}, b: {}, no-nic: {nics: 0}}
workload:
  - {from: [a, no-nic], to: b, op: read, size: 16KiB, rate: 500/s}
faults:
  - {do: reregister, node: b, at: 20ms..22ms, every: 20ms..22ms, times: 3}
  - {do: kill, node: b, at: 101ms, for: 100us}
expect:
  - {failed/stale: ">= 2", failed/timeout: 0}
  # In a live run, how many tasks a fault catches depends on the machine's speed.
  - {modes: sim, failed/stale: ">= 8"}
  - {between: 140ms..200ms, failed: 0, completed: 60}
