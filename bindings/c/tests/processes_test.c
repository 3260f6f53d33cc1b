/* Between two processes. */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "testing.h"

enum { kPieces = 64, kPieceBytes = kBufferBytes / kPieces };

/* As NIXL does it: a roomy batch, a poll of each task, and the batch freed at once. */
static void moveAll(struct End* end, int opcode, segment_id_t segment, uint64_t base,
                    char* message) {
  transfer_request_t requests[kPieces];
  for (size_t i = 0; i < kPieces; ++i) {
    requests[i] = requestFor(opcode, end, segment, base, i * kPieceBytes, kPieceBytes);
  }
  const batch_id_t batch = allocateBatchID(end->engine, 1024);
  CHECK(batch != INVALID_BATCH);
  CHECK(0 == (message == NULL ? submitTransfer(end->engine, batch, requests, kPieces)
                              : submitTransferWithNotify(end->engine, batch, requests, kPieces,
                                                         (notify_msg_t){"tester", message})));
  for (size_t i = 0; i < kPieces; ++i) {
    transfer_status_t status;
    CHECK(awaitTask(end->engine, batch, i) == STATUS_COMPLETED);
    CHECK(getTransferStatus(end->engine, batch, i, &status) == 0);
    CHECK(status.transferred_bytes == kPieceBytes);
  }
  CHECK(freeBatchID(end->engine, batch) == 0);
}

TEST(MovesCheckedDataBetweenTwoProcesses) {
  struct Peer peer = startPeer("127.0.0.1");
  struct End end = startEnd("127.0.0.1");
  const segment_id_t segment = openSegment(end.engine, peer.name);
  CHECK(segment > 0);

  fill(end.buffer, kBufferBytes, 1);
  moveAll(&end, OPCODE_WRITE, segment, peer.buffer, "1");
  CHECK(peerFoundPattern(&peer));
  CHECK(genNotifyInEngine(end.engine, segment, (notify_msg_t){"tester", "2"}) == 0);
  CHECK(!peerFoundPattern(&peer));

  fill(end.buffer, kBufferBytes, 3);
  moveAll(&end, OPCODE_READ, segment, peer.buffer, NULL);
  CHECK(holds(end.buffer, kBufferBytes, 1));

  CHECK(closeSegment(end.engine, segment) == 0);
  stopEnd(&end);
  stopPeer(&peer);
}

TEST(AnIdFollowsItsPeerThroughRestarts) {
  struct Peer peer = startPeer("127.0.0.1");
  const struct Peer first = peer;
  struct End end = startEnd("127.0.0.1");
  const segment_id_t segment = openSegment(end.engine, peer.name);
  moveAll(&end, OPCODE_WRITE, segment, peer.buffer, NULL);

  killPeer(&peer);
  CHECK(transfer(end.engine, requestFor(OPCODE_WRITE, &end, segment, peer.buffer, 0, 1)) ==
        STATUS_FAILED);
  CHECK(syncSegmentCache(end.engine) < 0);
  CHECK(openSegmentNoCache(end.engine, first.name) < 0);

  peer = startPeer(first.name);
  CHECK(openSegment(end.engine, first.name) == segment);
  fill(end.buffer, kBufferBytes, 4);
  moveAll(&end, OPCODE_WRITE, segment, peer.buffer, "4");
  CHECK(peerFoundPattern(&peer));

  killPeer(&peer);
  peer = startPeer(first.name);
  CHECK(genNotifyInEngine(end.engine, segment, (notify_msg_t){"tester", "4"}) == 0);
  CHECK(!peerFoundPattern(&peer));
  CHECK(syncSegmentCache(end.engine) == 0);
  CHECK(openSegment(end.engine, first.name) == segment);
  stopEnd(&end);
  stopPeer(&peer);
}

TEST(ASubmissionOfAnySizeMovesWithoutPolls) {
  enum { kRequests = 70000, kRequestBytes = 8 };
  struct Peer peer = startPeer("127.0.0.1");
  struct End end = startEnd("127.0.0.1");
  const segment_id_t segment = openSegment(end.engine, peer.name);
  fill(end.buffer, kBufferBytes, 7);
  transfer_request_t* requests = calloc(kRequests, sizeof *requests);
  for (size_t i = 0; i < kRequests; ++i) {
    const size_t offset = i * kRequestBytes;
    const size_t length = i + 1 < kRequests ? kRequestBytes : kBufferBytes - offset;
    requests[i] = requestFor(OPCODE_WRITE, &end, segment, peer.buffer, offset, length);
  }
  const batch_id_t batch = allocateBatchID(end.engine, kRequests);
  CHECK(submitTransferWithNotify(end.engine, batch, requests, kRequests,
                                 (notify_msg_t){"tester", "7"}) == 0);
  free(requests);

  struct pollfd notified = {.fd = fileno(peer.says), .events = POLLIN};
  CHECK(poll(&notified, 1, 60000) == 1);
  CHECK(peerFoundPattern(&peer));
  CHECK(awaitTask(end.engine, batch, kRequests - 1) == STATUS_COMPLETED);
  stopEnd(&end);
  stopPeer(&peer);
}

TEST(ATimeoutReadsAsFailed) {
  struct Peer peer = startPeer("127.0.0.1");
  setenv("MOONQUAKE_SET_TRANSFER_TIMEOUT", "500ms", 1);
  struct End end = startEnd("127.0.0.1");
  segment_id_t segment = -1;
  while (segment < 0) segment = openSegment(end.engine, peer.name);
  freezePeer(&peer);
  CHECK(transfer(end.engine, requestFor(OPCODE_READ, &end, segment, peer.buffer, 0, 1)) ==
        STATUS_FAILED);
  killPeer(&peer);
  stopEnd(&end);
}

TEST(FreeingABusyBatchCancelsIt) {
  struct Peer peer = startPeer("127.0.0.1");
  setenv("MOONQUAKE_SET_TRANSFER_TIMEOUT", "1h", 1);
  struct End end = startEnd("127.0.0.1");
  const segment_id_t segment = openSegment(end.engine, peer.name);
  moveAll(&end, OPCODE_READ, segment, peer.buffer, NULL);

  freezePeer(&peer);
  const batch_id_t batch = allocateBatchID(end.engine, 1);
  transfer_request_t request = requestFor(OPCODE_READ, &end, segment, peer.buffer, 0, kBufferBytes);
  transfer_status_t status;
  CHECK(submitTransfer(end.engine, batch, &request, 1) == 0);
  CHECK(getTransferStatus(end.engine, batch, 0, &status) == 0 && status.status == STATUS_PENDING);
  CHECK(freeBatchID(end.engine, batch) == 0);

  fill(end.buffer, kBufferBytes, 5);
  CHECK(kill(peer.pid, SIGCONT) == 0);
  CHECK(genNotifyInEngine(end.engine, segment, (notify_msg_t){"tester", "5"}) == 0);
  CHECK(!peerFoundPattern(&peer));
  CHECK(holds(end.buffer, kBufferBytes, 5));
  stopEnd(&end);
  stopPeer(&peer);
}

TEST(AForkedChildIsRefusedAndLeavesTheParentAlone) {
  struct Peer peer = startPeer("127.0.0.1");
  struct End end = startEnd("127.0.0.1");
  const segment_id_t segment = openSegment(end.engine, peer.name);
  const batch_id_t batch = allocateBatchID(end.engine, 1);
  transfer_request_t request = requestFor(OPCODE_WRITE, &end, segment, peer.buffer, 0, 1);
  CHECK(submitTransfer(end.engine, batch, &request, 1) == 0);
  CHECK(awaitTask(end.engine, batch, 0) == STATUS_COMPLETED);

  const pid_t child = fork();
  if (child == 0) {
    CHECK(openSegment(end.engine, peer.name) < 0);
    CHECK(freeBatchID(end.engine, batch) > 0);
    destroyTransferEngine(end.engine);
    _exit(0);
  }
  int status = 0;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
  fill(end.buffer, kBufferBytes, 6);
  moveAll(&end, OPCODE_WRITE, segment, peer.buffer, "6");
  CHECK(peerFoundPattern(&peer));
  stopEnd(&end);
  stopPeer(&peer);
}
