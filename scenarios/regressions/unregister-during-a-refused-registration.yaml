version: 1
description: >
  RDMA has too little locked memory for all of a buffer's MRs, and keeps trying. The buffer is
  unregistered while one such try is being undone.
tags: [rdma]
modes: [sim]
seed: 988551404360
duration: 50ms
hardware: {base: roce, locked_memory: 8MiB}
nodes: {a: {device: {max_mr_size: 64KiB}}, b: {}}
workload:
  - {from: b, to: a, size: 1280KiB, inflight: 8, rate: 80/s}
faults:
  - {do: reregister, at: 20.8ms}
