/* Tests of the C interface between two processes. */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "testing.h"

enum { kChunks = 64, kChunkBytes = kBufferBytes / kChunks };

/* Like NIXL, this allocates an oversized batch, polls each task, and then frees the batch. */
static void transferAll(struct TestEngine* local, int opcode, segment_id_t segment, uint64_t base,
                        char* message) {
  transfer_request_t requests[kChunks];
  for (size_t i = 0; i < kChunks; ++i) {
    requests[i] = requestFor(opcode, local, segment, base, i * kChunkBytes, kChunkBytes);
  }
  const batch_id_t batch = allocateBatchID(local->engine, 1024);
  CHECK(batch != INVALID_BATCH);
  CHECK(0 == (message == NULL ? submitTransfer(local->engine, batch, requests, kChunks)
                              : submitTransferWithNotify(local->engine, batch, requests, kChunks,
                                                         (notify_msg_t){"tester", message})));
  for (size_t i = 0; i < kChunks; ++i) {
    transfer_status_t status;
    CHECK(awaitTask(local->engine, batch, i) == STATUS_COMPLETED);
    CHECK(getTransferStatus(local->engine, batch, i, &status) == 0);
    CHECK(status.transferred_bytes == kChunkBytes);
  }
  CHECK(freeBatchID(local->engine, batch) == 0);
}

TEST(MovesCheckedDataBetweenTwoProcesses) {
  struct PeerProcess peer = startPeer("127.0.0.1");
  struct TestEngine local = startEngine("127.0.0.1");
  const segment_id_t segment = openSegment(local.engine, peer.name);
  CHECK(segment > 0);

  fillPattern(local.buffer, kBufferBytes, 1);
  transferAll(&local, OPCODE_WRITE, segment, peer.buffer, "1");
  CHECK(peerFoundPattern(&peer));
  CHECK(genNotifyInEngine(local.engine, segment, (notify_msg_t){"tester", "2"}) == 0);
  CHECK(!peerFoundPattern(&peer));

  fillPattern(local.buffer, kBufferBytes, 3);
  transferAll(&local, OPCODE_READ, segment, peer.buffer, NULL);
  CHECK(holdsPattern(local.buffer, kBufferBytes, 1));

  CHECK(closeSegment(local.engine, segment) == 0);
  stopEngine(&local);
  stopPeer(&peer);
}

TEST(AnIdFollowsItsPeerThroughRestarts) {
  struct PeerProcess peer = startPeer("127.0.0.1");
  const struct PeerProcess first = peer;
  struct TestEngine local = startEngine("127.0.0.1");
  const segment_id_t segment = openSegment(local.engine, peer.name);
  transferAll(&local, OPCODE_WRITE, segment, peer.buffer, NULL);

  killPeer(&peer);
  CHECK(transfer(local.engine, requestFor(OPCODE_WRITE, &local, segment, peer.buffer, 0, 1)) ==
        STATUS_FAILED);
  CHECK(syncSegmentCache(local.engine) < 0);
  CHECK(openSegmentNoCache(local.engine, first.name) < 0);

  peer = startPeer(first.name);
  CHECK(openSegment(local.engine, first.name) == segment);
  fillPattern(local.buffer, kBufferBytes, 4);
  transferAll(&local, OPCODE_WRITE, segment, peer.buffer, "4");
  CHECK(peerFoundPattern(&peer));

  killPeer(&peer);
  peer = startPeer(first.name);
  CHECK(genNotifyInEngine(local.engine, segment, (notify_msg_t){"tester", "4"}) == 0);
  CHECK(!peerFoundPattern(&peer));
  CHECK(syncSegmentCache(local.engine) == 0);
  CHECK(openSegment(local.engine, first.name) == segment);
  stopEngine(&local);
  stopPeer(&peer);
}

TEST(ASubmissionOfAnySizeMovesWithoutPolls) {
  enum { kRequests = 70000, kRequestBytes = 8 };
  struct PeerProcess peer = startPeer("127.0.0.1");
  struct TestEngine local = startEngine("127.0.0.1");
  const segment_id_t segment = openSegment(local.engine, peer.name);
  fillPattern(local.buffer, kBufferBytes, 7);
  transfer_request_t* requests = calloc(kRequests, sizeof *requests);
  for (size_t i = 0; i < kRequests; ++i) {
    const size_t offset = i * kRequestBytes;
    const size_t length = i + 1 < kRequests ? kRequestBytes : kBufferBytes - offset;
    requests[i] = requestFor(OPCODE_WRITE, &local, segment, peer.buffer, offset, length);
  }
  const batch_id_t batch = allocateBatchID(local.engine, kRequests);
  CHECK(submitTransferWithNotify(local.engine, batch, requests, kRequests,
                                 (notify_msg_t){"tester", "7"}) == 0);
  free(requests);

  struct pollfd notified = {.fd = fileno(peer.stdout_pipe), .events = POLLIN};
  CHECK(poll(&notified, 1, 60000) == 1);
  CHECK(peerFoundPattern(&peer));
  CHECK(awaitTask(local.engine, batch, kRequests - 1) == STATUS_COMPLETED);
  stopEngine(&local);
  stopPeer(&peer);
}

TEST(ATimeoutReadsAsFailed) {
  struct PeerProcess peer = startPeer("127.0.0.1");
  setenv("MOONQUAKE_SET_TRANSFER_TIMEOUT", "500ms", 1);
  struct TestEngine local = startEngine("127.0.0.1");
  segment_id_t segment = -1;
  while (segment < 0) segment = openSegment(local.engine, peer.name);
  freezePeer(&peer);
  CHECK(transfer(local.engine, requestFor(OPCODE_READ, &local, segment, peer.buffer, 0, 1)) ==
        STATUS_FAILED);
  killPeer(&peer);
  stopEngine(&local);
}

TEST(FreeingABusyBatchCancelsIt) {
  struct PeerProcess peer = startPeer("127.0.0.1");
  setenv("MOONQUAKE_SET_TRANSFER_TIMEOUT", "1h", 1);
  struct TestEngine local = startEngine("127.0.0.1");
  const segment_id_t segment = openSegment(local.engine, peer.name);
  transferAll(&local, OPCODE_READ, segment, peer.buffer, NULL);

  freezePeer(&peer);
  const batch_id_t batch = allocateBatchID(local.engine, 1);
  transfer_request_t request =
      requestFor(OPCODE_READ, &local, segment, peer.buffer, 0, kBufferBytes);
  transfer_status_t status;
  CHECK(submitTransfer(local.engine, batch, &request, 1) == 0);
  CHECK(getTransferStatus(local.engine, batch, 0, &status) == 0 && status.status == STATUS_PENDING);
  CHECK(freeBatchID(local.engine, batch) == 0);

  fillPattern(local.buffer, kBufferBytes, 5);
  CHECK(kill(peer.pid, SIGCONT) == 0);
  CHECK(genNotifyInEngine(local.engine, segment, (notify_msg_t){"tester", "5"}) == 0);
  CHECK(!peerFoundPattern(&peer));
  CHECK(holdsPattern(local.buffer, kBufferBytes, 5));
  stopEngine(&local);
  stopPeer(&peer);
}

TEST(AForkedChildIsRefusedAndLeavesTheParentAlone) {
  struct PeerProcess peer = startPeer("127.0.0.1");
  struct TestEngine local = startEngine("127.0.0.1");
  const segment_id_t segment = openSegment(local.engine, peer.name);
  const batch_id_t batch = allocateBatchID(local.engine, 1);
  transfer_request_t request = requestFor(OPCODE_WRITE, &local, segment, peer.buffer, 0, 1);
  CHECK(submitTransfer(local.engine, batch, &request, 1) == 0);
  CHECK(awaitTask(local.engine, batch, 0) == STATUS_COMPLETED);

  const pid_t child = fork();
  if (child == 0) {
    transfer_status_t task;
    CHECK(getTransferStatus(local.engine, batch, 0, &task) > 0);
    CHECK(openSegment(local.engine, peer.name) < 0);
    CHECK(freeBatchID(local.engine, batch) > 0);
    destroyTransferEngine(local.engine);
    _exit(0);
  }
  int status = 0;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
  fillPattern(local.buffer, kBufferBytes, 6);
  transferAll(&local, OPCODE_WRITE, segment, peer.buffer, "6");
  CHECK(peerFoundPattern(&peer));
  stopEngine(&local);
  stopPeer(&peer);
}
