version: 1
description: >
  A sender shuts down while the network holds its TCP writes. They are released after their
  deadlines, and before the target can learn that the sender has gone.
tags: [deadline, network, tcp]
duration: 1500ms
transports: [tcp]
engine: {transfer_timeout: 300ms}
nodes: {a: {}, b: {}, c: {}}
workload:
  - {from: [a, c], to: b, size: 4KiB..64KiB, rate: 50/s..200/s, share_slots: true}
faults:
  - {do: hold, node: b, peer: a, only: tcp, at: 200ms, for: 700ms}
  - {do: hold, node: b, peer: a, only: control, at: 200ms, for: 800ms}
  - {do: stop, node: a, at: 300ms, for: 900ms}
