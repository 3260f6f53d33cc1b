version: 1
description: >
  Batches are freed in flight, and their buffers unregistered. The engine reclaims them, and nothing
  lands afterwards.
tags: [application]
duration: 200ms
nodes:
  a: {}
  b: {}
  no-nic: {nics: 0}
workload:
  - {from: a, to: b, op: mixed, size: 16KiB..128KiB, batch: 2, rate: 300/s, notify: true}
  - {from: no-nic, to: b, op: mixed, size: 16KiB..128KiB, batch: 2, rate: 300/s}
faults:
  - {do: free_batch, node: [a, no-nic], when: task_submitted, after: 0..20us, every: 5ms, times: 20}
expect:
  - {failed/canceled: "> 0", failed/timeout: 0, failed/transport: 0}
  # In a live run, how many batches are freed, and until when, depends on the machine's speed.
  - {modes: sim, failed/canceled: ">= 60"}
  - {modes: sim, between: 180ms..200ms, failed: 0}
