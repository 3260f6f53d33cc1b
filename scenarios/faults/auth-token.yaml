version: 1
description: >
  With a token, sessions and data streams are set up repeatedly, while stray clients connect to
  every port and either end is killed in the middle of authenticating.
tags: [access]
duration: 400ms
engine: {auth_token: an example and so no secret}
nodes: {a: {}, b: {}, c: {nics: 0}}
workload:
  - {from: a, to: [b, c], op: mixed, notify: true}
faults:
  - {do: stray_client, every: 30ms}
  - {do: conn_reset, node: a, at: 20ms, every: 40ms, times: 4}
  - {do: kill, node: any, at: 100ms, when: handshake_sent, after: 0..30us, for: 10ms}
expect:
  - {failed/timeout: 0, failed/denied: 0, bytes/rdma: "> 0", bytes/tcp: "> 0"}
  # In a live run, the events that trigger the faults come later on a slow machine.
  - {modes: sim, between: 300ms..400ms, failed: 0, completed: 20}
