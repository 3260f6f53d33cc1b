version: 1
source: https://github.com/kvcache-ai/Mooncake/issues/2116
description: >
  Polling drove failover, yet some callers only observe. A progress worker was added for them, and
  freeing a batch had to be safe against it. Here the worker must move every failed RDMA attempt to
  TCP, while one initiator's batches are freed just as it is woken for them.
tags: [founding, failover]
duration: 200ms
nodes:
  initiator: {count: 2}
  target: {}
engine: {enable_auto_failover_on_poll: false, enable_progress_worker: true}
workload:
  - {from: initiator, to: target, size: 4KiB, batch: 2, rate: 2000/s}
faults:
  - {do: status_corrupt, node: initiator, transport: rdma}
  - {do: free_batch, node: initiator-0, when: task_submitted, after: 10us..20us, every: 1ms, times: 100}
expect:
  - {bytes/rdma: 0, failed/canceled: "> 0", failed/transport: 0, failed/timeout: 0}
  # In a live run, how many batches are freed, and until when, depends on the machine's speed.
  - {modes: sim, failed/canceled: ">= 50"}
  - {modes: sim, between: 180ms..200ms, failed: 0, completed: 160, failovers: 160}
