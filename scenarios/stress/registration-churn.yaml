version: 1
description: >
  An initiator holds two thousand registrations, and both ends replace all of theirs again and again
  under traffic.
tags: [stress, memory]
duration: 100ms
nodes: {a: {nics: 2}, b: {nics: 2, count: 2}}
workload:
  - {from: a, to: b, op: mixed, size: 64..512, inflight: 1024, rate: max, stop: 3ms}
  - {from: a, to: b, op: mixed, size: 64..512, rate: 1000/s}
network: {latency: 200us}
faults:
  - {do: reregister, node: a, at: 2500us..2900us, every: 10ms, times: 5}
  - {do: reregister, node: b, at: 5ms, every: 10ms, times: 5}
expect:
  - {failed/timeout: 0}
  - {between: 70ms..99ms, failed: 0, completed: 58}
