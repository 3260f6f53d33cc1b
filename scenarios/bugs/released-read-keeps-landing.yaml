version: 1
source: https://github.com/ai-dynamo/nixl/issues/2044
description: >
  Releasing a large read did not stop its posted work, which landed in the buffer's next use. The
  link is slow here, so that the read can be small.
tags: [memory]
duration: 200ms
network: {bandwidth: 400Mbps}
nodes: {a: {}, b: {}}
workload:
  - {from: a, to: b, op: read, size: 2MiB, inflight: 1, rate: 10/s}
faults:
  - {do: free_batch, node: a, when: task_submitted, after: 1ms..20ms}
expect: {failed: 1, failed/canceled: 1, completed: 1}
