version: 1
description: >
  Two nodes read and write each other's ordinary memory through shared rings. One is killed and
  restarts, and then the other unregisters its buffer. Tasks that the ring fails go by TCP.
tags: [shm, restart, failover]
duration: 500ms
transports: [shm, tcp]
nodes: {a: {nics: 0}, b: {nics: 0}}
workload:
  - {from: a, to: b, target: heap, op: mixed, size: 1KiB..512KiB, batch: 1..8, rate: 500/s, notify: true}
  - {from: b, to: a, target: heap, op: mixed, size: 1KiB..512KiB, batch: 1..8, rate: 500/s}
faults:
  - {do: kill, node: b, at: 100ms, for: 20ms}
  - {do: unregister, node: a, at: 300ms, for: 30ms}
  - {do: status_corrupt, node: a, transport: shm, chance: 0.05}
expect: {bytes/shm: "> 0", bytes/tcp: "> 0", failed/stale: "> 0", failed/timeout: 0}
