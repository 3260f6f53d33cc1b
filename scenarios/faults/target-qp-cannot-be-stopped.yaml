version: 1
description: >
  A target can neither destroy nor reset QPs on which writes are held in the network. Until it can,
  it confirms no fence, admits no successor, and fails `fencePeer`. So no write lands on a later one.
tags: [rdma, memory]
duration: 1500ms
nodes: {a: {}, restarts: {}, fenced: {}, b: {}}
workload:
  - {from: [a, restarts, fenced], to: b, size: 16KiB, rate: 500/s}
faults:
  - {do: verbs_fail, node: b, call: destroy_qp, errno: EBUSY, at: 90ms, for: 410ms}
  - {do: verbs_fail, node: b, call: modify_qp, errno: EBUSY, at: 90ms, for: 410ms}
  - {do: hold, node: b, only: rdma, at: 100ms, for: 300ms}
  - {do: kill, node: restarts, at: 110ms, for: 10ms}
  - {do: fence, node: b, peer: fenced, at: 110ms}
expect:
  - {between: 150ms..490ms, submitted: 0}
  - {between: 1300ms..1500ms, failed: 0, completed: ">= 250"}
