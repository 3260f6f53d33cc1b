version: 1
source: https://github.com/kvcache-ai/Mooncake/issues/1845
description: >
  Endpoints were reclaimed only when another was added, so those of dead peers stayed, 20,000 QPs in
  all. Here the peers die while they write to the hub, which is itself idle by then.
tags: [rdma, restart]
duration: 1300ms
nodes: {hub: {nics: 2}, peer: {nics: 2, count: 6}}
workload:
  - {from: hub, to: peer, size: 4KiB, stop: 50ms}
  - {from: peer, to: hub, size: 4KiB}
faults:
  - {do: kill, node: peer, at: 100ms}
expect:
  - {between: 0..90ms, qps: 24}
  - {between: 100ms..290ms, qps: 0}
