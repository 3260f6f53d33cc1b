version: 1
description: >
  The owner of the memory is killed, and stays dead. Its pages are still mapped in its peers, and a
  copy into them would succeed; no task completes.
tags: [shm, restart]
duration: 200ms
transports: [shm]
nodes: {a: {nics: 0, threads: 2}, b: {nics: 0}}
workload:
  - {from: a, to: b, op: mixed, size: 4KiB..256KiB, batch: 1..4, rate: 1000/s}
faults:
  # Without this fault, the session's closing would reveal the death at once.
  - {do: hold, only: control, at: 70ms, for: 40ms}
  - {do: kill, node: b, at: 80ms}
expect: {bytes/shm: "> 0", failed/peer_down: "> 0", failed/timeout: 0}
