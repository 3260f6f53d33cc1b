version: 1
description: >
  Sixteen threads of one engine submit at the same moment and poll their batches, while its main
  thread reads, cancels and frees them, and registers memory again. RDMA attempts fail now and then,
  so failovers start on any of these threads. It is meant for the tsan build.
tags: [stress, threads]
modes: [live]
duration: 500ms
nodes:
  client: {nics: 2, threads: 16}
  server: {nics: 2, count: 2}
workload:
  - {from: client, to: server, op: mixed, size: 1..16KiB, batch: 1..4, inflight: 8, rate: max}
  - {from: client, to: server, size: 4KiB, inflight: 4, rate: 200/s, notify: true}
faults:
  - {do: status_corrupt, node: client, transport: rdma, chance: 10%}
  - {do: qp_teardown, node: client, at: 20ms..40ms, every: 50ms..100ms}
  - {do: cancel, node: client, at: 20ms..40ms, every: 30ms..60ms}
  - {do: free_batch, node: client, at: 20ms..40ms, every: 30ms..60ms}
  - {do: reregister, node: any, at: 50ms..100ms, every: 100ms}
  - {do: kill, node: server-1, at: 200ms..300ms, for: 20ms}
expect: {bytes/rdma: "> 0", bytes/tcp: "> 0", failed/canceled: "> 0", failed/timeout: 0}
