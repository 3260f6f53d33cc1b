version: 1
description: >
  Peers answer the handshake, and then acknowledge no packet. They must not keep the only endpoint
  cache slot from a healthy peer.
tags: [rdma]
duration: 4s
transports: [rdma]
nodes: {a: {}, good: {}, dead: {count: 12}}
engine: {transports/rdma/max_endpoints: 1}
workload:
  - {from: a, to: dead, size: 1KiB, rate: 2/s}
  - {from: a, to: good, size: 1KiB, rate: 20/s, expect: {failed: 0, stall: "<= 2100ms"}}
faults:
  - {do: partition, node: dead, only: rdma, at: 100ms}
