version: 1
description: >
  An engine copies within its own host memory, while tasks are cancelled, buffers are unregistered
  and the node stops. It opens no connection.
duration: 400ms
engine: {verify_checksums: true}
nodes: {a: }
workload:
  - {from: a, to: a, op: mixed, size: 1..2MiB, batch: 2, inflight: 2, rate: 50/s, notify: true}
faults:
  - {do: cancel, when: task_submitted, at: 20ms, every: 70ms}
  - {do: reregister, when: task_submitted, at: 50ms, every: 100ms}
  - {do: stop, when: task_submitted, at: 200ms, for: 10ms}
expect: {connects: 0, completed: "> 4"}
