version: 1
description: >
  Adjacent requests are merged, and cancelled in flight. Requests that are contiguous at only one
  end must each reach their own destination.
tags: [application]
duration: 100ms
nodes: {a: {}, b: {}}
engine: {merge_requests: true}
workload:
  - {from: a, to: b, op: mixed, size: 20000, batch: 6, rate: 200/s, packed: both}
  - {from: a, to: b, size: 20000, batch: 6, rate: 200/s, packed: both, hint: tcp, timeout: 20us..2ms}
  - {from: a, to: b, size: 1001, batch: 4, packed: local}
  - {from: a, to: b, size: 1001, batch: 4, packed: remote, op: read}
faults:
  - {do: cancel, when: task_submitted, after: 0..20us, every: 10ms, times: 5}
expect: {failed/canceled: "> 0"}
