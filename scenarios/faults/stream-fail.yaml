version: 1
description: The data port will not open at first, and later calls on streams fail. No task does.
tags: [tcp]
modes: [sim]
duration: 500ms
nodes: {a: {}, b: {}}
transports: [tcp]
workload:
  - {from: a, to: b, op: mixed, size: 1..256KiB, notify: true}
faults:
  - {do: stream_fail, node: b, call: listen, limit: 2}
  - {do: stream_fail, node: a, call: connect, skip: 1, limit: 2}
  - {do: stream_fail, call: read, at: 200ms, chance: 5%, for: 200ms}
  - {do: stream_fail, call: write, only: tcp, at: 200ms, skip: 3..9, limit: 1}
expect: {failed: 0}
