/* Tests of NIC load and topology reports. A test named OnRdma... runs on the software device. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "testing.h"

static char text[65536];

static nic_load_stat_t loadOf(transfer_engine_t engine) {
  nic_load_stat_t stats[2];
  size_t count = 2;
  CHECK(getNicLoadStats(engine, stats, &count) == 0 && count == 1);
  CHECK(strcmp(stats[0].device_name, "soft0") == 0);
  return stats[0];
}

TEST(AnEngineWithoutRdmaListsNoNic) {
  setenv("MC_FORCE_TCP", "1", 1);
  struct TestEngine local = startEngine("127.0.0.1");
  nic_load_stat_t stat;
  size_t count = 1;
  CHECK(discoverTopology(local.engine) == 0);
  CHECK(getNicLoadStats(local.engine, &stat, &count) == 0 && count == 0);
  CHECK(showLinks(local.engine, text, sizeof text, 0) == 0 && strstr(text, "no RDMA device"));
  CHECK(showLinks(local.engine, text, sizeof text, 1) == 0);
  CHECK(strstr(text, "\"local_nics\": []") && strstr(text, "\"cpu:"));

  CHECK(showLinks(local.engine, text, strlen(text), 1) < 0 && text[0] == '\0');
  CHECK(showLinks(local.engine, NULL, sizeof text, 0) < 0);
  count = 1;
  CHECK(getNicLoadStats(local.engine, NULL, &count) < 0);
  CHECK(getNicLoadStats(local.engine, &stat, NULL) < 0);
  stopEngine(&local);
}

TEST(OnRdmaTheLinksAreTheDevices) {
  setenv("MOONQUAKE_SET_TRANSPORTS_RDMA_DEVICES", "soft0,absent", 1);
  struct TestEngine local = startEngine("127.0.0.1");
  CHECK(showLinks(local.engine, text, sizeof text, 0) == 0);
  CHECK(strstr(text, "soft0 port 1: up, 100 Gb/s, GID ") && strstr(text, "absent port 1: down"));
  CHECK(strstr(text, ": nearest soft0"));
  CHECK(showLinks(local.engine, text, sizeof text, 1) == 0);
  CHECK(strstr(text, "\"device\": \"soft0\"") && strstr(text, "\"speed_gbps\": 100"));

  nic_load_stat_t stats[2] = {[1] = {.device_name = "untouched"}};
  size_t count = 0;
  CHECK(getNicLoadStats(local.engine, NULL, &count) == 0 && count == 2);
  count = 1;
  CHECK(getNicLoadStats(local.engine, stats, &count) == 0 && count == 2);
  CHECK(strcmp(stats[1].device_name, "untouched") == 0);
  stopEngine(&local);
}

TEST(OnRdmaTheLoadFollowsTheTraffic) {
  enum { kBytes = 1000 };
  setenv("MOONQUAKE_SET_TRANSFER_TIMEOUT", "1h", 1);
  setenv("MOONQUAKE_SET_TRANSPORTS_SHM_RING", "false", 1);
  struct PeerProcess peer = startPeer("127.0.0.1");
  struct TestEngine local = startEngine("127.0.0.1");
  const segment_id_t segment = openSegment(local.engine, peer.name);
  CHECK(loadOf(local.engine).inflight_bytes == 0 && loadOf(local.engine).ewma_bandwidth_bps == 0);

  /* On a busy machine a rail may fail, which discards its rate estimate. */
  for (int tries = 0; loadOf(local.engine).ewma_bandwidth_bps == 0; ++tries) {
    CHECK(tries < 100 && warmupEfaSegment(local.engine, peer.name) == 0);
  }

  /* The software device stops with its process, so the read stays in flight for a while. */
  transfer_request_t request = requestFor(OPCODE_READ, &local, segment, peer.buffer, 0, kBytes);
  uint64_t seen = 0;
  for (int tries = 0; seen == 0; ++tries) {
    CHECK(tries < 100 && transfer(local.engine, request) == STATUS_COMPLETED);
    freezePeer(&peer);
    const batch_id_t batch = allocateBatchID(local.engine, 1);
    CHECK(submitTransfer(local.engine, batch, &request, 1) == 0);
    for (int polls = 0; polls < 100 && seen == 0; ++polls)
      seen = loadOf(local.engine).inflight_bytes;
    CHECK(kill(peer.pid, SIGCONT) == 0);
    CHECK(awaitTask(local.engine, batch, 0) == STATUS_COMPLETED);
    CHECK(freeBatchID(local.engine, batch) == 0);
  }
  CHECK(seen == kBytes && loadOf(local.engine).inflight_bytes == 0);
  stopEngine(&local);
  stopPeer(&peer);
}
