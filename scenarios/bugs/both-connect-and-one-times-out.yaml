version: 1
source: https://github.com/kvcache-ai/Mooncake/issues/2624
description: >
  Two peers connected to each other at once, and one request's timeout reset the endpoint that the
  other had set up. Here each direction must settle on one connection.
tags: [rdma]
duration: 400ms
nodes: {a: {}, b: {}}
transports: [rdma]
engine: {control_timeout: 50ms}
workload:
  - {from: [a, b], to: [a, b], size: 16KiB}
faults:
  - {do: hold, node: a, only: control, one_way: true, when: handshake_sent, after: 0..12us, for: 40ms..120ms}
expect:
  - {failed: 0, connects: "<= 4", qps: 2}
  - {between: 200ms..400ms, completed: 40, connects: 0}
