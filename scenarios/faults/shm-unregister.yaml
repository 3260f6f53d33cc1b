version: 1
description: >
  The owner unregisters a buffer that RDMA has pinned and two peers use, one of them through a
  mapping. The buffer keeps what either peer wrote, and its poison pattern then stays intact.
tags: [shm, memory]
duration: 300ms
transports: [shm, rdma]
nodes:
  mapped: {}
  remote: {engine: {transports/shm/enable: false}}
  owner: {}
workload:
  - {from: [mapped, remote], to: owner, op: mixed, size: 4KiB..128KiB, rate: 500/s}
faults:
  - {do: unregister, node: owner, at: 60ms, for: 30ms, every: 80ms}
expect: {bytes/shm: "> 0", bytes/rdma: "> 0", failed/stale: "> 0", failed/timeout: 0}
