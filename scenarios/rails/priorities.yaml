version: 1
description: >
  Low-priority bulk traffic keeps 64 MiB queued on a rail. Urgent reads overtake it, and a flood of
  high-priority traffic does not starve it.
tags: [rdma, scheduling]
modes: [sim]
duration: 400ms
network: {bandwidth: 10Gbps}
nodes: {a: {}, b: {}}
engine: {transports/rdma/queue_depth: 8}
workload:
  - from: a
    to: b
    size: 4MiB
    inflight: 16
    rate: max
    priority: low
    expect: {between: 200ms..400ms, submitted: ">= 3"}
  - {from: a, to: b, op: read, size: 4KiB, priority: high, stop: 200ms, expect: {stall: "<= 1ms"}}
  - from: a
    to: b
    size: 1MiB
    inflight: 8
    rate: max
    priority: high
    start: 200ms
    expect: {bytes: ">= 200MiB"}
expect: {failed: 0}
