version: 1
description: There are more dead peers than the CQ has entries. A healthy peer must still get its turn.
tags: [rdma]
duration: 3s
transports: [rdma]
nodes: {a: {device: {max_cqe: 4}}, good: {}, dead: {count: 6}}
workload:
  - {from: a, to: dead, size: 1KiB, rate: 5/s}
  - {from: a, to: good, size: 1KiB, rate: 20/s, expect: {failed: 0, stall: "<= 1500ms"}}
faults:
  - {do: partition, node: dead, only: rdma, at: 100ms}
