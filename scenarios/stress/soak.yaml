version: 1
description: >
  Two nodes live through the whole run, while their peers restart four times a second, QPs are torn
  down, streams are reset and memory is registered again. Their heap, descriptors and QPs must not
  grow. For a real soak, add --set duration=20m.
tags: [stress, soak, restart]
modes: [live]
duration: 4s
nodes:
  anchor: {nics: 2, count: 2}
  killed: {nics: 2}
  stopped: {nics: 2}
workload:
  - {from: anchor, to: [anchor, killed, stopped], op: mixed, size: 1..32KiB, rate: 20/s, notify: true}
  - {from: [killed, stopped], to: anchor, op: mixed, size: 1..32KiB, rate: 20/s, notify: true}
faults:
  - {do: kill, node: killed, at: 100ms..500ms, for: 10ms..50ms, every: 400ms..600ms}
  - {do: stop, node: stopped, at: 100ms..500ms, for: 10ms..50ms, every: 400ms..600ms}
  - {do: qp_teardown, node: anchor-0, at: 200ms, every: 500ms..1s}
  - {do: conn_reset, node: anchor-1, at: 400ms, every: 500ms..1s}
  - {do: reregister, node: any, at: 600ms, every: 500ms..1s}
  - {do: stray_client, node: anchor, at: 800ms, every: 1s}
expect:
  failed/timeout: 0
  # A peer that is down, or one that has not yet reconnected, changes the minimum by this much.
  growth/memory: "<= 256KiB"
  growth/fds: "<= 12"
  growth/qps: "<= 8"
