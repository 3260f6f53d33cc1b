version: 1
description: >
  A bounce buffer is split into many MRs, each of which is slow to deregister. Shutting down may take
  that long, and must release them all.
tags: [rdma, gpu]
modes: [sim]
duration: 100ms
store: true
hardware: {dereg_mr: 20ms}
engine: {transports/rdma/gpu_direct: false}
nodes: {a: {device: {max_mr_size: 64KiB}}, b: {}}
workload:
  - {from: a, to: b, size: 1, rate: 100/s, memory: cuda}
expect: {failed: 0}
