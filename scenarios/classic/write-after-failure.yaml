version: 1
description: >
  Writes fail while their bytes are still in flight. One sender's are held until the end of the run,
  long after their buffers have been reused. Another's are in a frozen target's sockets when those
  are reset, and the same slots are written again.
tags: [tcp, network]
duration: 3s
transports: [tcp]
nodes: {held: {}, target: {}, reset: {}, frozen: {}}
engine: {transfer_timeout: 2s}
workload:
  - {from: held, to: target, size: 16KiB, stop: 300ms}
  - {from: reset, to: frozen, size: 4KiB..256KiB, rate: 50/s}
faults:
  - {do: hold, node: held, at: 200ms}
  - {do: freeze, node: frozen, at: 200ms, for: 150ms}
  - {do: conn_reset, node: reset, at: 260ms}
