version: 1
description: Work for dead peers would fill the CQ. A healthy peer must still get CQ credits.
tags: [rdma]
duration: 400ms
transports: [rdma]
nodes: {a: {device: {max_cqe: 128}}, good: {}, dead: {count: 10}}
workload:
  - {from: a, to: dead, size: 64, batch: 16, inflight: 1, rate: 5/s}
  - {from: a, to: good, size: 1KiB, rate: 20/s, expect: {failed: 0, stall: "<= 5ms"}}
faults:
  - {do: partition, node: dead, only: rdma, at: 100ms}
