version: 1
description: The link drops to a thousandth of its speed, so that tasks queue, and then recovers.
tags: [network]
duration: 400ms
nodes: {a: {}, b: {}, no-nic: {nics: 0}}
workload:
  - {from: [a, no-nic], to: b, op: mixed, size: 16KiB..128KiB, rate: 200/s}
faults:
  - {do: throttle, node: b, bandwidth: 100Mbps, at: 50ms, for: 200ms}
expect:
  - {failed: 0}
  - {between: 50ms..250ms, stall: ">= 1ms"}
  - {between: 340ms..400ms, completed: 24, stall: "<= 1ms"}
