version: 1
description: >
  Writes are held in the network while the control connection works, so the engine abandons them and
  their slots are written again. When they are finally released, none may land.
tags: [network]
duration: 1500ms
nodes: {a: {}, b: {}}
engine: {transfer_timeout: 150ms}
workload:
  - {from: a, to: b, size: 16KiB}
faults:
  - {do: hold, node: a, only: rdma, at: 100ms, for: 200ms..205ms}
  - {do: hold, node: a, only: completions, at: 1200ms, when: task_submitted, for: 100ms}
expect: {failed: 0, bytes/tcp: "> 0", stall: "<= 100ms"}
