version: 1
description: >
  Either end is killed and restarts under its name. An old handle reaches neither the dead process's
  pages nor its successor's, and a new one uses shared memory again.
tags: [shm, restart]
duration: 400ms
transports: [shm, tcp]
nodes: {a: {nics: 0}, b: {nics: 0}}
workload:
  - {from: a, to: b, op: mixed, size: 4KiB..256KiB, rate: 500/s, notify: true}
  - {from: b, to: a, op: mixed, size: 4KiB..256KiB, rate: 500/s}
faults:
  - {do: kill, node: b, at: 50ms, for: 20ms}
  - {do: kill, node: a, at: 150ms, for: 20ms}
  - {do: stop, node: b, at: 250ms, for: 20ms}
expect: {bytes/shm: "> 0", failed/stale: "> 0", failed/timeout: 0}
