version: 1
description: >
  Processes copy to and from each other's GPU memory, while tasks are cancelled, the owner fences
  its peer and unregisters its memory, and both ends are frozen and killed.
tags: [gpu, restart]
modes: [live]
duration: 600ms
transports: [nvlink]
nodes: {a: {nics: 0}, b: {nics: 0}}
workload:
  - {from: a, to: b, memory: cuda, op: mixed, size: 1..256KiB, batch: 1..8, notify: true}
faults:
  - {do: cancel, node: a, when: task_submitted, at: 20ms, every: 90ms}
  - {do: fence, node: b, when: task_submitted, at: 50ms, every: 60ms, times: 2}
  - {do: reregister, node: b, when: task_submitted, at: 200ms}
  - {do: freeze, node: b, at: 250ms, for: 30ms}
  - {do: freeze, node: a, when: task_submitted, at: 300ms, for: 30ms}
  - {do: kill, node: b, when: task_submitted, at: 400ms, for: 20ms}
  - {do: kill, node: a, when: task_submitted, at: 500ms, for: 20ms}
expect: {bytes/nvlink: "> 0", failed/fenced: "> 0", failed/stale: "> 0", failed/timeout: 0}
