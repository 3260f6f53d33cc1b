/* Tests of the C interface with all engines in one process. */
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
  struct TestEngine local = startEngine("127.0.0.1");
  struct TestEngine remote = startEngine("127.0.0.1");
  const segment_id_t segment = openSegment(local.engine, remote.name);
  CHECK(openSegment(local.engine, local.name) == LOCAL_SEGMENT);

  // Both buffers are registered after the segment was opened.
  static unsigned char late[2][256];
  buffer_entry_t entry = {late[0], sizeof late[0]};
  CHECK(registerLocalMemoryBatch(remote.engine, &entry, 1, "*") == 0);
  CHECK(registerLocalMemory(remote.engine, late[1], sizeof late[1], NULL, 0) == 0);

  fillPattern(local.buffer, 256, 1);
  transfer_request_t requests[] = {
      requestFor(OPCODE_WRITE, &local, segment, (uint64_t)late[1], 0, 256),
      requestFor(OPCODE_WRITE, &local, LOCAL_SEGMENT, (uint64_t)local.buffer + 4096, 0, 256),
      requestFor(OPCODE_WRITE, &local, segment, (uint64_t)late[0], 0, 256),
      requestFor(OPCODE_WRITE, &local, segment, (uint64_t)remote.buffer, kBufferBytes - 1, 1),
  };
  const batch_id_t batch = allocateBatchID(local.engine, 4);
  CHECK(submitTransfer(local.engine, batch, requests, 3) == 0);
  CHECK(submitTransfer(local.engine, batch, requests, 2) > 0);
  requests[3].target_offset += 1;
  CHECK(submitTransfer(local.engine, batch, requests + 3, 1) == 0);
  const int expected[] = {STATUS_FAILED, STATUS_COMPLETED, STATUS_COMPLETED, STATUS_FAILED};
  for (size_t i = 0; i < 4; ++i) CHECK(awaitTask(local.engine, batch, i) == expected[i]);

  void* addresses[] = {late[0], late[1]};
  CHECK(unregisterLocalMemoryBatch(remote.engine, addresses, 2) == 0);
  CHECK(holdsPattern(late[0], 256, 1) && holdsPattern(local.buffer + 4096, 256, 1) &&
        !holdsPattern(late[1], 256, 1));
  stopEngine(&local);  // The batch is deliberately not freed.
  stopEngine(&remote);
}

TEST(StatusesThatWereReadBeforeStayWithTheirBatchAndEngine) {
  enum { kTasks = 40 };
  struct TestEngine engines[] = {startEngine("127.0.0.1"), startEngine("127.0.0.1")};
  batch_id_t batches[2];
  for (size_t e = 0; e < 2; ++e) {
    transfer_request_t requests[kTasks];
    for (size_t i = 0; i < kTasks; ++i) {
      requests[i] = requestFor(OPCODE_WRITE, &engines[e], LOCAL_SEGMENT,
                               (uint64_t)engines[e].buffer + 65536, 256 * i, 100 * e + i + 1);
    }
    batches[e] = allocateBatchID(engines[e].engine, kTasks + 1);
    CHECK(submitTransfer(engines[e].engine, batches[e], requests, 10) == 0);
    CHECK(submitTransfer(engines[e].engine, batches[e], requests + 10, kTasks - 10) == 0);
  }
  CHECK(batches[0] == batches[1]);

  transfer_status_t status;
  for (size_t e = 0; e < 2; ++e) {
    for (size_t i = kTasks; i-- > 0;) {
      CHECK(awaitTask(engines[e].engine, batches[e], i) == STATUS_COMPLETED);
      CHECK(getTransferStatus(engines[e].engine, batches[e], i, &status) == 0);
      CHECK(status.transferred_bytes == 100 * e + i + 1);
    }
    CHECK(getTransferStatus(engines[e].engine, batches[e], kTasks, &status) > 0);
    CHECK(status.status == STATUS_FAILED);
  }
  CHECK(freeBatchID(engines[1].engine, batches[1]) == 0);
  CHECK(getTransferStatus(engines[1].engine, batches[1], 0, &status) > 0);

  CHECK(awaitTask(engines[0].engine, batches[0], 0) == STATUS_COMPLETED);
  transfer_engine_t destroyed = engines[0].engine;
  stopEngine(&engines[0]);
  CHECK(getTransferStatus(destroyed, batches[0], 0, &status) > 0);
  stopEngine(&engines[1]);
}

TEST(NotificationsComeWholeAndInOrder) {
  struct TestEngine local = startEngine("127.0.0.1");
  int count = -1;
  CHECK(getNotifsFromEngine(local.engine, &count) == NULL && count == 0);
  CHECK(freeNotifsMsgBuf(NULL, 0) == 0);
  CHECK(genNotifyInEngine(local.engine, LOCAL_SEGMENT, (notify_msg_t){"a", "first"}) == 0);
  CHECK(genNotifyInEngine(local.engine, LOCAL_SEGMENT, (notify_msg_t){"", "second"}) == 0);
  notify_msg_t* list = getNotifsFromEngine(local.engine, &count);
  CHECK(count == 2 && strcmp(list[0].name, "a") == 0 && strcmp(list[0].msg, "first") == 0);
  CHECK(strcmp(list[1].name, "") == 0 && strcmp(list[1].msg, "second") == 0);
  CHECK(freeNotifsMsgBuf(list, count) == 0);
  stopEngine(&local);
}

TEST(ASegmentIsClosedAsOftenAsOpened) {
  struct TestEngine local = startEngine("127.0.0.1");
  struct TestEngine remote = startEngine("127.0.0.1");
  const segment_id_t segment = openSegment(local.engine, remote.name);
  const transfer_request_t request =
      requestFor(OPCODE_READ, &local, segment, (uint64_t)remote.buffer, 0, 1);
  CHECK(openSegmentNoCache(local.engine, remote.name) == segment);
  CHECK(closeSegment(local.engine, segment) == 0);
  CHECK(transfer(local.engine, request) == STATUS_COMPLETED);
  CHECK(closeSegment(local.engine, segment) == 0);
  CHECK(transfer(local.engine, request) == -1);
  CHECK(closeSegment(local.engine, segment) < 0);
  stopEngine(&local);
  stopEngine(&remote);
}

TEST(RemovingASegmentClosesItHoweverOftenItWasOpened) {
  struct TestEngine local = startEngine("127.0.0.1");
  struct TestEngine remote = startEngine("127.0.0.1");
  CHECK(warmupEfaSegment(local.engine, remote.name) == 0);
  const segment_id_t segment = openSegment(local.engine, remote.name);
  CHECK(segment > 0 && openSegment(local.engine, remote.name) == segment);
  CHECK(removeLocalSegment(local.engine, remote.name) == 0);
  CHECK(closeSegment(local.engine, segment) < 0);
  CHECK(removeLocalSegment(local.engine, remote.name) == 0);
  CHECK(removeLocalSegment(local.engine, "") < 0 && removeLocalSegment(local.engine, NULL) < 0);

  /* A warm-up does not count as an open. */
  const segment_id_t again = openSegment(local.engine, remote.name);
  CHECK(again > 0 && again != segment && warmupEfaSegment(local.engine, remote.name) == 0);
  CHECK(closeSegment(local.engine, again) == 0);
  CHECK(closeSegment(local.engine, again) < 0);
  stopEngine(&remote);
  CHECK(warmupEfaSegment(local.engine, remote.name) < 0 &&
        warmupEfaSegment(local.engine, NULL) < 0);
  stopEngine(&local);
}

TEST(AFencedPeerWritesNothingUntilItOpensTheSegmentAgain) {
  struct TestEngine local = startEngine("127.0.0.1");
  struct TestEngine remote = startEngine("127.0.0.1");
  const segment_id_t segment = openSegment(local.engine, remote.name);
  const transfer_request_t request =
      requestFor(OPCODE_WRITE, &local, segment, (uint64_t)remote.buffer, 0, 256);
  fillPattern(local.buffer, 256, 1);
  CHECK(transfer(local.engine, request) == STATUS_COMPLETED);

  CHECK(fencePeer(remote.engine, local.name) == 0);
  fillPattern(local.buffer, 256, 2);
  CHECK(warmupEfaSegment(local.engine, remote.name) < 0);
  CHECK(transfer(local.engine, request) == STATUS_FAILED && holdsPattern(remote.buffer, 256, 1));
  CHECK(openSegment(local.engine, remote.name) == segment);
  CHECK(transfer(local.engine, request) == STATUS_COMPLETED);
  CHECK(fencePeer(remote.engine, NULL) < 0 && fencePeer(local.engine, remote.name) < 0);
  stopEngine(&local);
  stopEngine(&remote);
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
  const struct StderrCapture capture = beginCapture();
  const bool installed = installTransport(engine, "rdma", NULL) != NULL;
  endCapture(capture, text);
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
  struct TestEngine local = startEngine("127.0.0.1");
  checkEveryCallFails(NULL);
  checkEveryCallFails(&local);
  CHECK(createTransferEngine("P2PHANDSHAKE", local.name, "", 0, 1) == NULL);
  CHECK(createTransferEngine("P2PHANDSHAKE", "127.0.0.1", "", 65536, 1) == NULL);
  CHECK(createTransferEngine("P2P", "127.0.0.1", "", 0, 1) == NULL);
  stopEngine(&local);
  checkEveryCallFails(local.engine);
}

TEST(WrongMemoryIsAnError) {
  struct TestEngine local = startEngine("127.0.0.1");
  const size_t page = sysconf(_SC_PAGESIZE);
  char* pages = mmap(NULL, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(mprotect(pages + page, page, PROT_READ) == 0);
  CHECK(registerLocalMemory(local.engine, NULL, 1, "*", 1) < 0);
  CHECK(registerLocalMemory(local.engine, (void*)4096, 1, "*", 1) < 0);
  CHECK(registerLocalMemory(local.engine, pages, 0, "*", 1) < 0);
  CHECK(registerLocalMemory(local.engine, pages, 3 * page, "*", 1) < 0);
  CHECK(registerLocalMemory(local.engine, pages, SIZE_MAX, "*", 1) < 0);
  CHECK(unregisterLocalMemory(local.engine, pages) < 0);

  buffer_entry_t entries[] = {{pages, page}, {local.buffer, 1}};
  CHECK(registerLocalMemoryBatch(local.engine, NULL, 1, "*") < 0);
  CHECK(registerLocalMemoryBatch(local.engine, entries, SIZE_MAX, "*") < 0);
  CHECK(registerLocalMemoryBatch(local.engine, entries, 2, "*") < 0);
  // The failed batch was rolled back.
  CHECK(registerLocalMemoryBatch(local.engine, entries, 1, "*") == 0);

  void* addresses[] = {NULL, pages};
  CHECK(unregisterLocalMemoryBatch(local.engine, NULL, 1) < 0);
  CHECK(unregisterLocalMemoryBatch(local.engine, addresses, 2) < 0);
  CHECK(unregisterLocalMemory(local.engine, pages) < 0);  // The batch went on past its error.
  stopEngine(&local);
}

TEST(WrongRequestsAreErrors) {
  struct TestEngine local = startEngine("127.0.0.1");
  transfer_engine_t engine = local.engine;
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
  const uint64_t base = (uint64_t)local.buffer;
  transfer_request_t invalid[] = {
      {2, local.buffer, LOCAL_SEGMENT, base + 8, 1},
      {OPCODE_WRITE, NULL, LOCAL_SEGMENT, base, 1},
      {OPCODE_WRITE, local.buffer, -1, base + 8, 1},
      {OPCODE_WRITE, local.buffer, LOCAL_SEGMENT, base + kBufferBytes - 1, 2},
      {OPCODE_WRITE, local.buffer, LOCAL_SEGMENT, base + 8, UINT64_MAX},
  };
  for (size_t i = 0; i < sizeof invalid / sizeof *invalid; ++i) {
    CHECK(submitTransfer(engine, batch, &invalid[i], 1) > 0);
  }
  transfer_request_t valid = {OPCODE_WRITE, local.buffer, LOCAL_SEGMENT, base + 8, 1};
  transfer_status_t status;
  CHECK(submitTransfer(engine, batch, NULL, 1) > 0);
  CHECK(submitTransfer(engine, batch, &valid, SIZE_MAX) > 0);
  CHECK(submitTransferWithNotify(engine, batch, &valid, 1, (notify_msg_t){NULL, "b"}) > 0);
  CHECK(getTransferStatus(engine, batch, 0, &status) > 0);

  // None of the refused requests used up the batch's capacity.
  CHECK(submitTransfer(engine, batch, &valid, 1) == 0);
  CHECK(getTransferStatus(engine, batch, 0, NULL) > 0);
  CHECK(awaitTask(engine, batch, 0) == STATUS_COMPLETED);
  CHECK(freeBatchID(engine, batch) == 0);
  CHECK(freeBatchID(engine, batch) > 0);
  stopEngine(&local);
}

enum { kThreads = 4, kBytesPerThread = 4096 };

struct WriterThread {
  pthread_t thread;
  struct TestEngine* from;
  const struct TestEngine* to;
  size_t offset;
  atomic_int completed;
};

/* Writes until its engine is destroyed. */
static void* writeInLoop(void* argument) {
  struct WriterThread* writer = argument;
  transfer_engine_t engine = writer->from->engine;
  for (segment_id_t segment = 0; (segment = openSegment(engine, writer->to->name)) >= 0;) {
    transfer_request_t request =
        requestFor(OPCODE_WRITE, writer->from, segment, (uint64_t)writer->to->buffer,
                   writer->offset, kBytesPerThread);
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
  struct TestEngine local = startEngine("127.0.0.1");
  struct TestEngine remote = startEngine("127.0.0.1");
  const size_t length = (size_t)kThreads * kBytesPerThread;
  fillPattern(local.buffer, length, 1);
  struct WriterThread writers[kThreads];
  for (size_t i = 0; i < kThreads; ++i) {
    writers[i] =
        (struct WriterThread){.from = &local, .to = &remote, .offset = i * kBytesPerThread};
    CHECK(pthread_create(&writers[i].thread, NULL, writeInLoop, &writers[i]) == 0);
  }
  for (size_t i = 0; i < kThreads; ++i) {
    while (writers[i].completed < 20) usleep(1000);
  }
  destroyTransferEngine(local.engine);
  for (size_t i = 0; i < kThreads; ++i) pthread_join(writers[i].thread, NULL);
  free(local.buffer);
  destroyTransferEngine(remote.engine);
  CHECK(holdsPattern(remote.buffer, length, 1));
  free(remote.buffer);
}
