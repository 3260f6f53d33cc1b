version: 1
description: >
  A node has twelve rails to six peers, and may keep three QPs. Peers take turns, and no QP is
  closed with work on it.
tags: [rdma, rails]
duration: 300ms
nodes:
  a: {nics: 2, engine: {transports/rdma/max_endpoints: 3}}
  peer: {nics: 2, count: 6}
workload:
  - {from: a, to: peer, op: mixed, size: 4KiB..128KiB, rate: 50/s..150/s}
expect: {failed: 0, failovers: 0, bytes/tcp: 0, qps: "<= 3", stall: "<= 50ms"}
