version: 1
description: >
  Batches are cancelled in flight, and their buffers are reused at once: first while the network
  works, then while it holds their data back. Nothing lands late.
tags: [application]
duration: 300ms
nodes:
  a: {}
  b: {}
  no-nic: {nics: 0}
workload:
  - {from: a, to: b, size: 16KiB..96KiB, batch: 2, rate: 200/s}
  - {from: no-nic, to: b, op: mixed, size: 16KiB..96KiB, batch: 2, rate: 200/s}
faults:
  - {do: cancel, when: task_submitted, after: 0..20us, every: 5ms, times: 10}
  - {do: hold, node: a, only: rdma, at: 120ms, for: 122ms}
  - {do: hold, node: no-nic, only: tcp, at: 120ms, for: 50ms}
  - {do: cancel, at: 121ms}
expect:
  - {failed/timeout: 0, failed/transport: 0}
  # In a live run, a slow machine may still have `inflight` batches outstanding at that tick.
  - {modes: sim, between: 120ms..121ms, failed/canceled: 4}
  - {between: 250ms..300ms, failed: 0, completed: 40}
