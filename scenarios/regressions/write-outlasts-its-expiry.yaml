version: 1
description: >
  A TCP write's expiry errs on the early side, so the target refuses writes that still have time:
  some have waited for most of their timeout, and others follow a long idle period. They must be
  sent again, and complete.
tags: [deadline, tcp]
modes: [sim]
duration: 3s
transports: [tcp]
nodes: {a: {}, b: {}, c: {}, d: {}}
workload:
  - {from: a, to: b, size: 1KiB..128KiB, rate: 20/s, timeout: 200ms}
  - {from: c, to: b, size: 1KiB..128KiB, rate: 2/s, timeout: 20ms}
  - {from: c, to: d, memory: cuda, size: 1KiB..128KiB, rate: 2/s, timeout: 20ms}
faults:
  - {do: hold, node: a, only: tcp, at: 500ms, for: 190ms}
expect: {failed: 0}
