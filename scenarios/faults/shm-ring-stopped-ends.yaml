version: 1
description: >
  Writes to ordinary memory wait in the shared ring while either end is frozen. None lands after its
  deadline, after a fence, or in a buffer that was registered again.
tags: [shm, memory]
duration: 700ms
transports: [shm]
nodes: {a: {nics: 0, threads: 2}, b: {nics: 0}}
workload:
  - {from: a, to: b, target: heap, size: 1KiB..64KiB, rate: 500/s, timeout: 20ms}
  - {from: a, to: b, target: heap, size: 4KiB..2MiB, batch: 1..4, rate: 500/s, unaligned: true, start: 300ms}
faults:
  # This outlasts the time for which a task that has timed out may drain.
  - {do: freeze, node: b, at: 30ms, for: 250ms}
  - {do: freeze, node: a, at: 350ms, for: 50ms, every: 150ms}
  - {do: fence, node: b, at: 370ms}
  - {do: reregister, node: b, at: 520ms}
expect: {bytes/shm: "> 0", failed/timeout: "> 0", failed/fenced: "> 0", failed/stale: "> 0"}
