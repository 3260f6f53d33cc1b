version: 1
source: https://github.com/kvcache-ai/Mooncake/issues/3508
description: A batch that had timed out was freed, and then its completion arrived.
tags: [rdma, deadline]
duration: 300ms
nodes: {a: {}, b: {}}
transports: [rdma]
engine: {transfer_timeout: 15ms}
workload:
  - {from: a, to: b, op: mixed, size: 16KiB}
faults:
  - {do: hold, node: a, only: completions, at: 50ms, for: 20ms..80ms}
  - {do: free_batch, node: a, at: 66ms..69ms}
expect:
  - {failed: ">= 1"}
  - {between: 250ms..300ms, failed: 0, completed: 5}
