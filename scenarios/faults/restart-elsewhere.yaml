version: 1
description: >
  Both ends are killed, and restart at other addresses while the store still has their old records.
  Each takes over its name at once, and its peer finds it.
tags: [store, restart]
modes: [sim]
store: true
nodes: {a: {moves: true}, b: {moves: true}}
workload:
  - {from: [a, b], to: [a, b], op: mixed, notify: true}
faults:
  - {do: kill, node: b, at: 100ms, when: task_submitted, for: 10ms}
  - {do: kill, node: a, at: 400ms, when: task_submitted, for: 10ms}
expect:
  - {failed/timeout: 0}
  - {between: 300ms..400ms, failed: 0, completed: 20}
  - {between: 700ms..1s, failed: 0, completed: 60}
