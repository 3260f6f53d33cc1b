version: 1
description: >
  One dead peer has as many rails as the endpoint cache has slots. A healthy peer must still get a
  slot.
tags: [rdma]
duration: 3s
transports: [rdma]
nodes: {a: {nics: 4}, good: {nics: 4}, dead: {nics: 4}}
engine: {transports/rdma/max_endpoints: 4}
workload:
  - {from: a, to: dead, size: 1KiB, rate: 20/s}
  - {from: a, to: good, size: 1KiB, rate: 5/s, expect: {stall: "<= 200ms"}}
faults:
  - {do: partition, node: dead, only: rdma, at: 120ms}
