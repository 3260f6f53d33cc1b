version: 1
description: >
  Both ends unregister their buffers and register them again at the same addresses, while threads
  copy. Nothing completes into the old mapping, and what completed before is kept.
tags: [shm, memory]
duration: 300ms
transports: [shm]
nodes: {a: {nics: 0, threads: 2}, b: {nics: 0}}
workload:
  - {from: a, to: b, op: mixed, size: 4KiB..512KiB, batch: 1..4, rate: 1000/s}
faults:
  # With this fault, at times only the shared page shows that the buffer is gone.
  - {do: hold, only: control, at: 15ms, for: 20ms, every: 70ms}
  - {do: reregister, node: b, at: 20ms, every: 15ms..30ms}
  - {do: reregister, node: a, at: 30ms, every: 40ms..60ms}
expect: {bytes/shm: "> 0", failed/stale: "> 0", failed/timeout: 0}
