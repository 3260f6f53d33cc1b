version: 1
source: https://github.com/ray-project/ray/issues/34637
description: >
  A node was stopped and soon rejoined, and a process crashed in the handler of a reply that seems
  to have outlived its owner. Here nodes flap while lookups and handshakes are outstanding on both
  sides. Every late reply must be dropped, and traffic must flow again once the flapping ends.
tags: [founding, rdma, restart]
duration: 400ms
nodes:
  head: {nics: 2}
  worker: {nics: 2, count: 2}
workload:
  - {from: head, to: worker, size: 4KiB..16KiB, rate: 500/s}
  - {from: worker, to: head, size: 4KiB..16KiB, rate: 500/s}
faults:
  - {do: kill, node: worker-0, when: handshake_sent, after: 0..20us, for: 1ms..5ms, every: 10ms..20ms, times: 10}
  - {do: stop, node: worker-1, when: handshake_sent, after: 0..20us, for: 1ms..5ms, every: 10ms..20ms, times: 10}
  - {do: stop, node: head, at: 10ms..30ms, for: 1ms, every: 40ms, times: 5}
  # Replies are delayed, so that one is always in flight.
  - {do: delay, only: control, delay: 50us..500us, for: 250ms}
expect:
  - {failed/timeout: 0}
  # In a live run, the events that trigger the faults come later on a slow machine.
  - {modes: sim, between: 340ms..400ms, failed: 0, completed: ">= 116"}
