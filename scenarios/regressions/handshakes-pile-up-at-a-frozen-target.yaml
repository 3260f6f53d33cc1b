version: 1
description: >
  A full endpoint cache evicts the rails that are connecting to a frozen target, again and again. The
  target must not wake to a handshake for each of those times.
tags: [rdma]
modes: [sim]
seed: 3
duration: 200ms
engine: {transports/rdma/max_endpoints: 2}
nodes: {a: {}, b: {}, c: {nics: 2}}
workload:
  - {from: c, to: [a, b], size: 1, rate: 600/s}
faults:
  - {do: freeze, node: b, at: 50us, for: 100ms}
expect: {failed: 0}
