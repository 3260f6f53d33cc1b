version: 1
description: >
  Handshakes with frozen peers never finish. They must not keep the only endpoint cache slot from a
  healthy peer.
tags: [rdma]
duration: 4s
nodes: {a: {}, good: {}, dead: {count: 6}}
engine: {transports/rdma/max_endpoints: 1}
workload:
  - {from: a, to: dead, size: 1KiB, rate: 20/s}
  - {from: a, to: good, size: 1KiB, rate: 20/s, expect: {failed: 0, stall: "<= 2100ms"}}
faults:
  - {do: freeze, node: dead, at: 120ms}
