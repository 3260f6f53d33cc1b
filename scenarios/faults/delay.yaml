version: 1
description: The network adds latency and jitter. No connection or task may be abandoned for that.
tags: [network]
duration: 400ms
nodes: {a: {nics: 2}, b: {nics: 2}}
workload:
  - {from: a, to: b, op: mixed, size: 16KiB..128KiB, rate: 200/s, notify: true}
faults:
  - {do: delay, node: b, delay: 500us, jitter: 500us, at: 100ms, for: 200ms}
expect:
  - {failed: 0, completed: 80, failovers: 0}
  - {between: 100ms..300ms, stall: ">= 1ms"}
