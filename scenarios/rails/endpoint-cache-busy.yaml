version: 1
description: Three peers that are never idle share one QP. Each must still get its turn.
tags: [rdma, rails]
modes: [sim]
duration: 200ms
network: {bandwidth: 200Mbps}
nodes:
  a: {engine: {transports/rdma/max_endpoints: 1}}
  peer: {count: 3}
workload:
  - {from: a, to: peer, size: 32KiB, rate: max}
expect: {failed: 0, failovers: 0, bytes/tcp: 0, qps: "<= 1", stall: "<= 50ms"}
