version: 1
description: >
  The network is partitioned for good during a write that is larger than any socket buffer. The
  write must end by its deadline.
tags: [tcp, deadline]
duration: 3s
transports: [tcp]
nodes: {a: {}, b: {}}
engine: {transfer_timeout: 2s}
workload:
  - {from: a, to: b, size: 4KiB, stop: 200ms}
  - {from: a, to: b, size: 8MiB, inflight: 1, rate: 4/s}
faults:
  - {do: partition, at: 490ms}
