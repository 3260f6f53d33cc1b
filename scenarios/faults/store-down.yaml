version: 1
description: >
  The metadata store goes down twice, and no task is affected. A peer that restarts meanwhile is
  reopened at its last address, and a node that starts meanwhile joins when the store is back.
tags: [store]
duration: 1s
store: true
engine: {metadata_ttl: 1s}
nodes: {a: {}, b: {}, restarts: {}, late: {start: 550ms}}
workload:
  - {from: a, to: b, op: mixed, expect: {failed: 0, completed: 100}}
  - {from: a, to: restarts, expect: {between: 250ms..400ms, failed: 0, completed: 15}}
  - from: late
    to: b
    expect:
      - {between: 0..700ms, submitted: 0, unsent: 15}
      - {between: 850ms..1s, completed: 15}
faults:
  - {do: store_down, at: 100ms, for: 300ms}
  - {do: kill, node: restarts, at: 150ms, for: 20ms}
  - {do: store_down, wipe: true, at: 500ms, for: 200ms}
