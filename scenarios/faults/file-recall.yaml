version: 1
description: >
  An engine cancels its reads and writes of a file, frees their batches, unregisters their buffers,
  shuts down and is killed. No buffer is touched late, and no abandoned write lands on a later one.
tags: [file]
duration: 400ms
transports: [io_uring]
nodes: {a: {nics: 0}, disk: {nics: 0}}
workload:
  - {from: a, to: disk, target: file, op: mixed, size: 64KiB..1200KiB, batch: 2, inflight: 2, rate: 200/s}
faults:
  - {do: cancel, node: a, at: 20ms, every: 10ms..20ms}
  - {do: free_batch, node: a, at: 25ms, every: 30ms..50ms}
  - {do: reregister, node: a, at: 30ms, every: 50ms..70ms}
  - {do: submit_delay, node: a, chance: 0.3, delay: 1us..3ms}
  - {do: stop, node: a, at: 200ms, for: 20ms}
  - {do: kill, node: a, at: 300ms, for: 20ms}
expect: {bytes/io_uring: "> 0", failed/canceled: "> 0", failed/timeout: 0}
