version: 1
description: >
  TCP writes wait in a frozen target's socket buffers until they have timed out. A reset does not
  empty those, so the target must refuse the writes when it runs again.
tags: [deadline, tcp]
duration: 1200ms
transports: [tcp]
engine: {transfer_timeout: 200ms}
nodes: {a: {}, b: {}}
workload:
  - {from: a, to: b, size: 1KiB..128KiB, batch: 4, rate: 100/s, stop: 300ms}
faults:
  - {do: freeze, node: b, at: 200ms, for: 700ms}
expect: {failed/timeout: "> 0"}
