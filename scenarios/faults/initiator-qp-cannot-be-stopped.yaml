version: 1
description: >
  An initiator can neither destroy nor reset a QP whose read responses are held in the network past
  the tasks' deadline. No task ends while its buffer can still be written.
tags: [rdma, memory]
duration: 1s
nodes: {a: {}, b: {}}
workload:
  - {from: a, to: b, op: read, size: 16KiB, rate: 500/s, timeout: 5ms}
faults:
  - {do: verbs_fail, node: a, call: destroy_qp, errno: EBUSY, at: 90ms, for: 300ms}
  - {do: verbs_fail, node: a, call: modify_qp, errno: EBUSY, at: 90ms, for: 300ms}
  - {do: hold, node: b, only: rdma, one_way: true, at: 100ms, for: 40ms}
expect:
  - {failed/timeout: ">= 1"}
  - {between: 800ms..1s, completed: ">= 50"}
