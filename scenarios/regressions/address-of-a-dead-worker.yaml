version: 1
description: >
  A worker restarts on its port with the same addresses, between two calls by name. The second call
  uses an address of the dead process, and must not land in the new one. Its caller then reopens the
  segment.
tags: [by-name]
duration: 2500ms
nodes: {prefill: {}, decode: {}}
workload:
  - {from: prefill, to: decode, by_name: true, op: mixed, rate: 1/s}
faults:
  - {do: kill, node: decode, at: 300ms, for: 200ms}
expect: {failed/stale: 1, failed: 1, completed: 2}
