version: 1
description: >
  One slice takes longer than the watchdog's timeout, and longer than a probe, since the target's
  slices are smaller. The timeout must grow until a slice completes.
tags: [rdma]
modes: [sim]
duration: 500ms
network: {bandwidth: 200Mbps}
nodes:
  a: {engine: {transports/rdma/slice_size: 1MiB}}
  b: {}
transports: [rdma]
workload:
  - {from: a, to: b, size: 1MiB, rate: 4/s}
expect: {failed: 0, completed: 2, connects: "<= 4"}
