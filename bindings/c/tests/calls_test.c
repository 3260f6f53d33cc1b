/* Engines in one process. */
#include <glob.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "testing.h"

TEST(HasTheLayoutsThatNixlWasBuiltWith) {
  CHECK(sizeof(transfer_request_t) == 40 && offsetof(transfer_request_t, source) == 8);
  CHECK(offsetof(transfer_request_t, target_id) == 16);
  CHECK(offsetof(transfer_request_t, target_offset) == 24);
  CHECK(sizeof(transfer_status_t) == 16 && offsetof(transfer_status_t, transferred_bytes) == 8);
  CHECK(STATUS_PENDING == 1 && STATUS_COMPLETED == 4 && STATUS_FAILED == 6 && OPCODE_WRITE == 1);
}

TEST(OneBatchReachesSeveralTargetsAndFailsOnlyWhatIsWrong) {
  struct End end = startEnd("127.0.0.1");
  struct End other = startEnd("127.0.0.1");
  const segment_id_t segment = openSegment(end.engine, other.name);
  CHECK(openSegment(end.engine, end.name) == LOCAL_SEGMENT);

  // Both are registered after the segment was opened.
  static unsigned char late[2][256];
  buffer_entry_t entry = {late[0], sizeof late[0]};
  CHECK(registerLocalMemoryBatch(other.engine, &entry, 1, "*") == 0);
  CHECK(registerLocalMemory(other.engine, late[1], sizeof late[1], NULL, 0) == 0);

  fill(end.buffer, 256, 1);
  transfer_request_t requests[] = {
      requestFor(OPCODE_WRITE, &end, segment, (uint64_t)late[1], 0, 256),
      requestFor(OPCODE_WRITE, &end, LOCAL_SEGMENT, (uint64_t)end.buffer + 4096, 0, 256),
      requestFor(OPCODE_WRITE, &end, segment, (uint64_t)late[0], 0, 256),
      requestFor(OPCODE_WRITE, &end, segment, (uint64_t)other.buffer, kBufferBytes - 1, 1),
  };
  const batch_id_t batch = allocateBatchID(end.engine, 4);
  CHECK(submitTransfer(end.engine, batch, requests, 3) == 0);
  CHECK(submitTransfer(end.engine, batch, requests, 2) > 0);
  requests[3].target_offset += 1;
  CHECK(submitTransfer(end.engine, batch, requests + 3, 1) == 0);
  const int expected[] = {STATUS_FAILED, STATUS_COMPLETED, STATUS_COMPLETED, STATUS_FAILED};
  for (size_t i = 0; i < 4; ++i) CHECK(awaitTask(end.engine, batch, i) == expected[i]);

  void* addresses[] = {late[0], late[1]};
  CHECK(unregisterLocalMemoryBatch(other.engine, addresses, 2) == 0);
  CHECK(holds(late[0], 256, 1) && holds(end.buffer + 4096, 256, 1) && !holds(late[1], 256, 1));
  stopEnd(&end);  // With the batch still there.
  stopEnd(&other);
}

TEST(NotificationsComeWholeAndInOrder) {
  struct End end = startEnd("127.0.0.1");
  int count = -1;
  CHECK(getNotifsFromEngine(end.engine, &count) == NULL && count == 0);
  CHECK(freeNotifsMsgBuf(NULL, 0) == 0);
  CHECK(genNotifyInEngine(end.engine, LOCAL_SEGMENT, (notify_msg_t){"a", "first"}) == 0);
  CHECK(genNotifyInEngine(end.engine, LOCAL_SEGMENT, (notify_msg_t){"", "second"}) == 0);
  notify_msg_t* list = getNotifsFromEngine(end.engine, &count);
  CHECK(count == 2 && strcmp(list[0].name, "a") == 0 && strcmp(list[0].msg, "first") == 0);
  CHECK(strcmp(list[1].name, "") == 0 && strcmp(list[1].msg, "second") == 0);
  CHECK(freeNotifsMsgBuf(list, count) == 0);
  stopEnd(&end);
}

TEST(ASegmentIsClosedAsOftenAsOpened) {
  struct End end = startEnd("127.0.0.1");
  struct End other = startEnd("127.0.0.1");
  const segment_id_t segment = openSegment(end.engine, other.name);
  const transfer_request_t request =
      requestFor(OPCODE_READ, &end, segment, (uint64_t)other.buffer, 0, 1);
  CHECK(openSegmentNoCache(end.engine, other.name) == segment);
  CHECK(closeSegment(end.engine, segment) == 0);
  CHECK(transfer(end.engine, request) == STATUS_COMPLETED);
  CHECK(closeSegment(end.engine, segment) == 0);
  CHECK(transfer(end.engine, request) == -1);
  CHECK(closeSegment(end.engine, segment) < 0);
  stopEnd(&end);
  stopEnd(&other);
}

TEST(RemovingASegmentClosesItHoweverOftenItWasOpened) {
  struct End end = startEnd("127.0.0.1");
  struct End other = startEnd("127.0.0.1");
  CHECK(warmupEfaSegment(end.engine, other.name) == 0);
  const segment_id_t segment = openSegment(end.engine, other.name);
  CHECK(segment > 0 && openSegment(end.engine, other.name) == segment);
  CHECK(removeLocalSegment(end.engine, other.name) == 0);
  CHECK(closeSegment(end.engine, segment) < 0);
  CHECK(removeLocalSegment(end.engine, other.name) == 0);
  CHECK(removeLocalSegment(end.engine, "") < 0 && removeLocalSegment(end.engine, NULL) < 0);

  /* Warming up is no opening. */
  const segment_id_t again = openSegment(end.engine, other.name);
  CHECK(again > 0 && again != segment && warmupEfaSegment(end.engine, other.name) == 0);
  CHECK(closeSegment(end.engine, again) == 0);
  CHECK(closeSegment(end.engine, again) < 0);
  stopEnd(&other);
  CHECK(warmupEfaSegment(end.engine, other.name) < 0 && warmupEfaSegment(end.engine, NULL) < 0);
  stopEnd(&end);
}

TEST(AFencedPeerWritesNothingUntilItOpensTheSegmentAgain) {
  struct End end = startEnd("127.0.0.1");
  struct End other = startEnd("127.0.0.1");
  const segment_id_t segment = openSegment(end.engine, other.name);
  const transfer_request_t request =
      requestFor(OPCODE_WRITE, &end, segment, (uint64_t)other.buffer, 0, 256);
  fill(end.buffer, 256, 1);
  CHECK(transfer(end.engine, request) == STATUS_COMPLETED);

  CHECK(fencePeer(other.engine, end.name) == 0);
  fill(end.buffer, 256, 2);
  CHECK(warmupEfaSegment(end.engine, other.name) < 0);
  CHECK(transfer(end.engine, request) == STATUS_FAILED && holds(other.buffer, 256, 1));
  CHECK(openSegment(end.engine, other.name) == segment);
  CHECK(transfer(end.engine, request) == STATUS_COMPLETED);
  CHECK(fencePeer(other.engine, NULL) < 0 && fencePeer(end.engine, other.name) < 0);
  stopEnd(&end);
  stopEnd(&other);
}

TEST(TakesItsSettingsFromTheEnvironment) {
  setenv("MOONQUAKE_SET_TRANSPORTS_RDMA_ENABEL", "false", 1);
  CHECK(createTransferEngine("P2PHANDSHAKE", "127.0.0.1", "", 0, 0) == NULL);
  unsetenv("MOONQUAKE_SET_TRANSPORTS_RDMA_ENABEL");

  setenv("MOONQUAKE_SET_TRANSPORTS_RDMA_ENABLE", "false", 1);
  setenv("MOONQUAKE_SET_RPC_SERVER_HOSTNAME", "127.0.0.2", 1);
  transfer_engine_t engine = createTransferEngine(NULL, NULL, NULL, 0, 0);
  char name[kNameBytes];
  CHECK(getLocalIpAndPort(engine, name, sizeof name) == 0 && strstr(name, "127.0.0.2:") == name);
  CHECK(installTransport(engine, "rdma", NULL) == NULL);
  CHECK(installTransport(engine, "tcp", NULL) != NULL);
  CHECK(uninstallTransport(engine, "tcp") == 0);
  CHECK(uninstallTransport(engine, "tcp") < 0);
  destroyTransferEngine(engine);
}

TEST(InstallingRdmaWarnsIfThereIsNone) {
  transfer_engine_t engine = createTransferEngine("P2PHANDSHAKE", "127.0.0.1", "", 0, 0);
  char text[kLogBytes];
  const struct Log log = beginLog();
  const bool installed = installTransport(engine, "rdma", NULL) != NULL;
  endLog(log, text);
  CHECK(installed);

  glob_t devices;
  const bool has_device = glob("/sys/class/infiniband/*", 0, NULL, &devices) == 0;
  globfree(&devices);
  CHECK(has_device || strstr(text, "this machine has no RDMA device") != NULL);
  destroyTransferEngine(engine);
}

static void checkEveryCallFails(transfer_engine_t engine) {
  char name[kNameBytes] = "left over";
  void* address = name;
  int count = -1;
  buffer_entry_t entry = {name, sizeof name};
  transfer_request_t request = {0};
  transfer_status_t status = {STATUS_COMPLETED, 0};
  const notify_msg_t notification = {"a", "b"};
  CHECK(getLocalIpAndPort(engine, name, sizeof name) < 0 && name[0] == '\0');
  CHECK(installTransport(engine, "tcp", NULL) == NULL && uninstallTransport(engine, "tcp") < 0);
  CHECK(openSegment(engine, "127.0.0.1") < 0 && openSegmentNoCache(engine, "127.0.0.1") < 0);
  CHECK(closeSegment(engine, 0) < 0 && syncSegmentCache(engine) < 0);
  CHECK(registerLocalMemory(engine, name, 1, "*", 1) < 0 &&
        unregisterLocalMemory(engine, name) < 0);
  CHECK(registerLocalMemoryBatch(engine, &entry, 1, "*") < 0);
  CHECK(unregisterLocalMemoryBatch(engine, &address, 1) < 0);
  CHECK(allocateBatchID(engine, 1) == INVALID_BATCH && freeBatchID(engine, 1) > 0);
  CHECK(submitTransfer(engine, 1, &request, 1) > 0);
  CHECK(submitTransferWithNotify(engine, 1, &request, 1, notification) > 0);
  CHECK(getTransferStatus(engine, 1, 0, &status) > 0 && status.status == STATUS_FAILED);
  CHECK(genNotifyInEngine(engine, 0, notification) < 0);
  CHECK(getNotifsFromEngine(engine, &count) == NULL && count == 0);
  size_t nics = 0;
  CHECK(discoverTopology(engine) < 0 && getNicLoadStats(engine, NULL, &nics) < 0);
  CHECK(showLinks(engine, name, sizeof name, 0) < 0 && fencePeer(engine, "127.0.0.1:1") < 0);
  CHECK(warmupEfaSegment(engine, "127.0.0.1") < 0 && removeLocalSegment(engine, "a") < 0);
  CHECK(shutdownTransferEngine(engine) < 0);
  enableGracefulShutdown(engine);
  destroyTransferEngine(engine);
}

TEST(AWrongEngineIsAnError) {
  struct End end = startEnd("127.0.0.1");
  checkEveryCallFails(NULL);
  checkEveryCallFails(&end);
  CHECK(createTransferEngine("P2PHANDSHAKE", end.name, "", 0, 1) == NULL);
  CHECK(createTransferEngine("P2PHANDSHAKE", "127.0.0.1", "", 65536, 1) == NULL);
  CHECK(createTransferEngine("P2P", "127.0.0.1", "", 0, 1) == NULL);
  stopEnd(&end);
  checkEveryCallFails(end.engine);
}

TEST(WrongMemoryIsAnError) {
  struct End end = startEnd("127.0.0.1");
  const size_t page = sysconf(_SC_PAGESIZE);
  char* pages = mmap(NULL, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(mprotect(pages + page, page, PROT_READ) == 0);
  CHECK(registerLocalMemory(end.engine, NULL, 1, "*", 1) < 0);
  CHECK(registerLocalMemory(end.engine, (void*)4096, 1, "*", 1) < 0);
  CHECK(registerLocalMemory(end.engine, pages, 0, "*", 1) < 0);
  CHECK(registerLocalMemory(end.engine, pages, 3 * page, "*", 1) < 0);
  CHECK(registerLocalMemory(end.engine, pages, SIZE_MAX, "*", 1) < 0);
  CHECK(unregisterLocalMemory(end.engine, pages) < 0);

  buffer_entry_t entries[] = {{pages, page}, {end.buffer, 1}};
  CHECK(registerLocalMemoryBatch(end.engine, NULL, 1, "*") < 0);
  CHECK(registerLocalMemoryBatch(end.engine, entries, SIZE_MAX, "*") < 0);
  CHECK(registerLocalMemoryBatch(end.engine, entries, 2, "*") < 0);
  CHECK(registerLocalMemoryBatch(end.engine, entries, 1, "*") == 0);  // So that was undone.

  void* addresses[] = {NULL, pages};
  CHECK(unregisterLocalMemoryBatch(end.engine, NULL, 1) < 0);
  CHECK(unregisterLocalMemoryBatch(end.engine, addresses, 2) < 0);
  CHECK(unregisterLocalMemory(end.engine, pages) < 0);  // So that went on.
  stopEnd(&end);
}

TEST(WrongRequestsAreErrors) {
  struct End end = startEnd("127.0.0.1");
  transfer_engine_t engine = end.engine;
  char name[4];
  CHECK(getLocalIpAndPort(engine, name, sizeof name) < 0 && getLocalIpAndPort(engine, NULL, 9) < 0);
  CHECK(openSegment(engine, NULL) < 0 && openSegment(engine, "") < 0);
  CHECK(installTransport(engine, NULL, NULL) == NULL && uninstallTransport(engine, "efa") < 0);
  CHECK(allocateBatchID(engine, 0) == INVALID_BATCH);
  CHECK(allocateBatchID(engine, SIZE_MAX) == INVALID_BATCH);
  CHECK(freeBatchID(engine, INVALID_BATCH) > 0 && getNotifsFromEngine(engine, NULL) == NULL);
  CHECK(genNotifyInEngine(engine, (uint64_t)1 << 32, (notify_msg_t){"a", "b"}) < 0);
  CHECK(genNotifyInEngine(engine, LOCAL_SEGMENT, (notify_msg_t){"a", NULL}) < 0);

  const batch_id_t batch = allocateBatchID(engine, 1);
  const uint64_t base = (uint64_t)end.buffer;
  transfer_request_t wrong[] = {
      {2, end.buffer, LOCAL_SEGMENT, base + 8, 1},
      {OPCODE_WRITE, NULL, LOCAL_SEGMENT, base, 1},
      {OPCODE_WRITE, end.buffer, -1, base + 8, 1},
      {OPCODE_WRITE, end.buffer, LOCAL_SEGMENT, base + kBufferBytes - 1, 2},
      {OPCODE_WRITE, end.buffer, LOCAL_SEGMENT, base + 8, UINT64_MAX},
  };
  for (size_t i = 0; i < sizeof wrong / sizeof *wrong; ++i) {
    CHECK(submitTransfer(engine, batch, &wrong[i], 1) > 0);
  }
  transfer_request_t right = {OPCODE_WRITE, end.buffer, LOCAL_SEGMENT, base + 8, 1};
  transfer_status_t status;
  CHECK(submitTransfer(engine, batch, NULL, 1) > 0);
  CHECK(submitTransfer(engine, batch, &right, SIZE_MAX) > 0);
  CHECK(submitTransferWithNotify(engine, batch, &right, 1, (notify_msg_t){NULL, "b"}) > 0);
  CHECK(getTransferStatus(engine, batch, 0, &status) > 0);

  CHECK(submitTransfer(engine, batch, &right, 1) == 0);  // So none of those took its room.
  CHECK(getTransferStatus(engine, batch, 0, NULL) > 0);
  CHECK(awaitTask(engine, batch, 0) == STATUS_COMPLETED);
  CHECK(freeBatchID(engine, batch) == 0);
  CHECK(freeBatchID(engine, batch) > 0);
  stopEnd(&end);
}

enum { kThreads = 4, kShareBytes = 4096 };

struct Writer {
  pthread_t thread;
  struct End* from;
  const struct End* to;
  size_t offset;
  atomic_int completed;
};

/* Until its engine is gone. */
static void* writeOn(void* argument) {
  struct Writer* writer = argument;
  transfer_engine_t engine = writer->from->engine;
  for (segment_id_t segment = 0; (segment = openSegment(engine, writer->to->name)) >= 0;) {
    transfer_request_t request =
        requestFor(OPCODE_WRITE, writer->from, segment, (uint64_t)writer->to->buffer,
                   writer->offset, kShareBytes);
    const batch_id_t batch = allocateBatchID(engine, 1);
    transfer_status_t status = {STATUS_PENDING, 0};
    submitTransfer(engine, batch, &request, 1);
    while (getTransferStatus(engine, batch, 0, &status) == 0 && status.status == STATUS_PENDING) {
      usleep(100);
    }
    writer->completed += status.status == STATUS_COMPLETED;
    freeBatchID(engine, batch);
    closeSegment(engine, segment);
  }
  return NULL;
}

TEST(AnEngineMayBeDestroyedUnderItsThreads) {
  struct End end = startEnd("127.0.0.1");
  struct End other = startEnd("127.0.0.1");
  const size_t length = (size_t)kThreads * kShareBytes;
  fill(end.buffer, length, 1);
  struct Writer writers[kThreads];
  for (size_t i = 0; i < kThreads; ++i) {
    writers[i] = (struct Writer){.from = &end, .to = &other, .offset = i * kShareBytes};
    CHECK(pthread_create(&writers[i].thread, NULL, writeOn, &writers[i]) == 0);
  }
  for (size_t i = 0; i < kThreads; ++i) {
    while (writers[i].completed < 20) usleep(1000);
  }
  destroyTransferEngine(end.engine);
  for (size_t i = 0; i < kThreads; ++i) pthread_join(writers[i].thread, NULL);
  free(end.buffer);
  destroyTransferEngine(other.engine);
  CHECK(holds(other.buffer, length, 1));
  free(other.buffer);
}
