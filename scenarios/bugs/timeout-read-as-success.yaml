version: 1
source: https://github.com/ai-dynamo/nixl/issues/1493
description: >
  A batch that had timed out or been cancelled was reported as a success. Here the network is
  partitioned while batches are half done.
tags: [deadline]
duration: 400ms
network: {bandwidth: 1Gbps}
nodes: {a: {}, b: {}}
engine: {transfer_timeout: 50ms}
workload:
  - {from: a, to: b, size: 32KiB, batch: 4, rate: 50/s}
faults:
  - {do: partition, at: 40ms, when: task_submitted, after: 400us..600us, for: 200ms}
  - {do: cancel, node: a, at: 150ms}
expect:
  - {failed/timeout: ">= 4", failed/canceled: ">= 4"}
  - {between: 50ms..180ms, completed: 0}
