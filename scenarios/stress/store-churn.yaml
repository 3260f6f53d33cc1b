version: 1
description: >
  Nodes are killed, stop, freeze and are partitioned for longer than the TTL of their names, while
  the metadata store goes down and comes back. Each node has an auth_token.
tags: [stress, store, access]
duration: 2s
store: true
engine: {metadata_ttl: 100ms, control_timeout: 200ms, auth_token: an example and so no secret}
nodes: {node: {count: 3}}
workload:
  - {from: node, to: node, op: mixed, size: 4KiB, notify: true}
faults:
  - {do: store_down, wipe: true, at: 0..300ms, for: 1ms..200ms, every: 300ms..600ms}
  - {do: store_down, when: session_opened, for: 1ms..50ms, every: 200ms}
  - {do: kill, node: any, at: 0..300ms, for: 1ms..150ms, every: 300ms..500ms}
  - {do: stop, node: any, at: 0..300ms, for: 1ms..150ms, every: 300ms..500ms}
  - {do: freeze, node: any, at: 0..300ms, for: 1ms..300ms, every: 500ms}
  - {do: partition, node: any, only: control, at: 0..300ms, for: 1ms..300ms, every: 600ms}
  - {do: conn_reset, node: any, every: 50ms..200ms}
