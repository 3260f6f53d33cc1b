version: 1
description: >
  One of four rails is silently lost for long enough to reach the maximum backoff. Two seconds after
  it returns, a burst must move more than the 7.5 MB that three rails could carry.
tags: [rdma, rails]
modes: [sim]
duration: 5020ms
network: {bandwidth: 1Gbps}
nodes: {a: {nics: 4}, b: {nics: 4}}
workload:
  - {from: a, to: b, size: 4KiB, batch: 4, rate: 20/s, stop: 5s}
  - {from: a, to: b, size: 256KiB, inflight: 4, rate: max, start: 5s, expect: {bytes: ">= 9MB"}}
faults:
  - {do: partition, node: a, nic: 2, at: 100ms, for: 2900ms}
expect: {failed: 0, bytes/tcp: 0}
