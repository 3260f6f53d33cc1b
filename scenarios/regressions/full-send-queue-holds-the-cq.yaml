version: 1
description: >
  A QP whose send queue was as large as the CQ took back each credit that it freed, so another peer's
  tasks waited for as long as the first had work.
tags: [rdma, regression]
modes: [sim]
duration: 200ms
network: {bandwidth: 400Mbps}
nodes: {a: {}, busy: {}, quiet: {}}
transports: [rdma]
engine: {transports/rdma/cq_size: 4, transports/rdma/queue_depth: 4}
workload:
  - {from: a, to: busy, size: 512KiB, rate: max}
  - {from: a, to: quiet, size: 4KiB, rate: 20/s, start: 20ms, expect: {completed: 4, stall: "<= 20ms"}}
expect: {failed: 0}
