version: 1
description: >
  A node with a throttled link receives large writes from one peer, which is then killed, and small
  writes from another. The small writes must get their share of the link.
tags: [network, rdma]
transports: [rdma]
nodes: {a: {}, b: {}, c: {}}
workload:
  - {from: b, to: a, size: 1MiB, expect: {completed: 0}}
  - {from: c, to: a, size: 4KiB, start: 200ms, timeout: 500ms, expect: {failed: 0}}
faults:
  - {do: throttle, node: a, bandwidth: 1MB/s}
  - {do: kill, node: b, at: 100ms}
