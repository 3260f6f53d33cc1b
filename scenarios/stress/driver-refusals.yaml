version: 1
description: >
  Drivers fail to destroy and to stop verbs objects, at random and for periods, while packets are
  held, devices fail, and nodes cancel, unregister, fence, stop and are killed.
tags: [rdma, memory]
duration: 400ms
nodes: {a: {nics: 2}, b: {nics: 2}}
engine: {transfer_timeout: 100ms}
workload:
  - {from: a, to: b, op: mixed, size: 4KiB..96KiB, rate: 300/s}
  - {from: b, to: a, op: mixed, size: 4KiB, rate: 300/s, timeout: 5ms..50ms}
faults:
  - {do: verbs_fail, call: destroy_qp, errno: EIO, at: 10ms..60ms, for: 50ms..150ms, every: 160ms}
  - {do: verbs_fail, call: modify_qp, errno: EINVAL, chance: 90%, at: 10ms..60ms, for: 50ms..150ms, every: 160ms}
  - {do: verbs_fail, call: dereg_mr, errno: EBUSY, chance: 80%, at: 0..100ms, for: 50ms..120ms, every: 130ms}
  - {do: hold, node: any, only: rdma, one_way: true, at: 20ms..80ms, for: 10ms..60ms, every: 70ms}
  - {do: reregister, node: any, at: 30ms..100ms, every: 40ms..120ms}
  - {do: fence, node: any, alias: true, at: 30ms..100ms, every: 60ms..150ms}
  - {do: free_batch, node: any, at: 30ms..100ms, every: 60ms..150ms}
  - {do: device_fatal, node: any, nic: 0, at: 50ms..300ms, for: 5ms..50ms}
  - {do: cq_overrun, node: any, at: 50ms..200ms}
  - {do: stop, node: any, at: 50ms..300ms, for: 5ms}
  - {do: kill, node: any, at: 50ms..300ms, for: 5ms}
