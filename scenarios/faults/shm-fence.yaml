version: 1
description: >
  The owner fences a peer that has its memory mapped, and at once reuses the slots. The owner is
  also frozen for a while, and its session is reset; neither fails a task.
tags: [shm]
duration: 300ms
transports: [shm]
nodes: {a: {nics: 0, threads: 2}, b: {nics: 0}}
workload:
  - {from: a, to: b, size: 4KiB..512KiB, batch: 1..4, rate: 1000/s}
faults:
  - {do: hold, only: control, at: 15ms, for: 20ms}
  - {do: fence, node: b, at: 20ms, every: 20ms..30ms, times: 5}
  - {do: freeze, node: b, at: 200ms, for: 30ms}
  - {do: conn_reset, node: a, only: control, at: 250ms}
expect: {bytes/shm: "> 0", failed/fenced: "> 0", failed/timeout: 0, failed/peer_down: 0}
