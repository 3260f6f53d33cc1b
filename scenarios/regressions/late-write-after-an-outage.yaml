version: 1
description: >
  The network holds one sender's TCP writes past their deadline, while a second sender takes over
  their slots. The data is released before the control traffic, so no fence stops it.
tags: [deadline, network, tcp]
duration: 1500ms
transports: [tcp]
engine: {transfer_timeout: 200ms}
nodes: {a: {}, b: {}, c: {}}
workload:
  - {from: [a, c], to: b, size: 4KiB..64KiB, rate: 50/s..200/s, share_slots: true}
faults:
  - {do: hold, node: a, only: tcp, at: 200ms, for: 700ms}
  - {do: hold, node: a, only: control, at: 200ms, for: 800ms}
expect: {failed/timeout: "> 0"}
