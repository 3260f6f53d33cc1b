version: 1
description: >
  The network is lost under a write that no socket's buffer can hold, and stays lost. The write must
  end by its deadline.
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
