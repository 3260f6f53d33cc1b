version: 1
source: https://github.com/kvcache-ai/Mooncake/issues/997
description: Each small TCP transfer opened a connection, until the ports ran out.
tags: [tcp]
duration: 50ms
nodes: {a: {}, b: {}}
transports: [tcp]
workload:
  - {from: a, to: b, op: mixed, size: 1..512, batch: 16, inflight: 8, rate: 2000/s}
faults:
  - {do: freeze, node: b, at: 45ms}
expect: {failed: 0, completed: 1440, fds: "<= 5"}
