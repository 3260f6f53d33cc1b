version: 1
description: >
  Writes arrive eight times faster than a throttled RDMA link can carry them. Acknowledgements keep
  coming, so the link stays in use and nothing fails over to TCP.
tags: [network, rdma]
nodes: {a: {}, b: {}}
workload:
  - {from: a, to: b, size: 32KiB, rate: 500/s}
faults:
  - {do: throttle, node: a, bandwidth: 2MB/s}
expect: {bytes/tcp: 0}
