version: 1
description: >
  A writer is frozen, at times in the middle of a copy. Its target fences it or unregisters the
  buffer, and reuses the slots. Nothing lands when the writer resumes.
tags: [shm, memory]
duration: 1200ms
transports: [shm]
nodes: {a: {nics: 0, threads: 2}, b: {nics: 0}}
workload:
  - {from: a, to: b, size: 4MiB, batch: 2}
faults:
  - {do: freeze, node: a, at: 40ms, for: 50ms, every: 100ms}
  - {do: fence, node: b, at: 55ms, every: 200ms}
  - {do: reregister, node: b, at: 155ms, every: 200ms}
expect: {bytes/shm: "> 0", failed/timeout: 0}
