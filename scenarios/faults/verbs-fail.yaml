version: 1
description: One verbs call after another fails, from start-up to the data path. No task fails.
tags: [rdma]
duration: 4s
nodes: {a: {}, b: {}}
workload:
  - {from: a, to: b, size: 16KiB, rate: 50/s}
faults:
  - {do: verbs_fail, node: a, call: create_cq, limit: 1}
  - {do: verbs_fail, node: b, call: reg_mr, limit: 2}
  - {do: verbs_fail, node: b, call: modify_qp, errno: EINVAL, limit: 1}
  - {do: verbs_fail, node: a, call: post_send, limit: 3}
expect:
  - {failed: 0, completed: 200}
  - {between: 3500ms..4s, bytes/tcp: 0}
