version: 1
description: >
  Shared memory refuses some submissions and misreports some tasks. They fail over to TCP, and all
  complete.
tags: [shm, failover]
duration: 200ms
transports: [shm, tcp]
nodes: {a: {nics: 0}, b: {nics: 0}}
workload:
  - {from: a, to: b, op: mixed, size: 4KiB..128KiB, batch: 1..4, rate: 500/s, notify: true}
faults:
  - {do: submit_fail, node: a, chance: 0.2, partial: true}
  - {do: status_corrupt, node: a, chance: 0.2}
  - {do: submit_delay, node: a, chance: 0.2, delay: 1us..2ms}
expect: {bytes/shm: "> 0", bytes/tcp: "> 0", failed: 0}
