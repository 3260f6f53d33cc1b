version: 1
description: >
  Each change of the initiator's GID makes it try again the pairs that cannot reach, and abandon the
  last try. Each try blocks a worker and keeps a QP at the target for a second, so there must be a
  limit to them.
tags: [rdma, rails]
modes: [sim]
duration: 1s
hardware: roce-rails
nodes: {a: {}, b: {rails: [0, 2, 1]}}
workload:
  - {from: a, to: b, size: 1, inflight: 1, rate: 50/s}
faults:
  - {do: gid_change, node: a, at: 20ms, every: 20ms}
expect: {failed: 0}
