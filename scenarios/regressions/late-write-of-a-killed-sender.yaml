version: 1
description: >
  A sender is killed while the network holds its TCP writes. They are released after their
  deadlines, just before the target learns that the sender has gone.
tags: [deadline, network, tcp]
duration: 1500ms
transports: [tcp]
engine: {transfer_timeout: 300ms}
nodes: {a: {}, b: {}, c: {}}
workload:
  - {from: [a, c], to: b, size: 4KiB..64KiB, rate: 50/s..200/s, share_slots: true}
faults:
  - {do: hold, node: b, peer: a, at: 200ms, for: 700ms}
  - {do: kill, node: a, at: 300ms, for: 900ms}
