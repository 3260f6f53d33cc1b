version: 1
description: >
  TCP data is held in the network past its deadline. A write is complete only once the target has
  applied it, and one that timed out never lands on a later one, which here may have gone by RDMA.
tags: [network, tcp]
duration: 4s
nodes: {tcp-only: {nics: 0}, both: {}, target: {}}
transports: [tcp, rdma]
engine: {transfer_timeout: 200ms}
workload:
  - from: tcp-only
    to: target
    op: mixed
    size: 4KiB..256KiB
    rate: 20/s
    expect: {between: 200ms..3s, completed: 0, failed/timeout: ">= 40"}
  - {from: both, to: target, size: 16KiB, rate: 20/s, expect: {bytes/rdma: "> 0"}}
faults:
  - {do: hold, node: target, only: tcp, at: 200ms, for: 2810ms..2840ms}
expect: {between: 3500ms..4s, failed: 0, completed: 20}
