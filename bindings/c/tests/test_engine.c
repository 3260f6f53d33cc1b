#include <stdlib.h>
#include <unistd.h>

#include "testing.h"

static unsigned char patternAt(size_t offset, unsigned seed) {
  return (unsigned char)(((offset + seed * 7919U) * 2654435761U) >> 13);
}

void fillPattern(unsigned char* bytes, size_t length, unsigned seed) {
  for (size_t i = 0; i < length; ++i) bytes[i] = patternAt(i, seed);
}

bool holdsPattern(const unsigned char* bytes, size_t length, unsigned seed) {
  for (size_t i = 0; i < length; ++i) {
    if (bytes[i] != patternAt(i, seed)) return false;
  }
  return true;
}

struct TestEngine startEngine(const char* name) {
  struct TestEngine local = {.engine = createTransferEngine("P2PHANDSHAKE", name, "", 0, 1),
                             .buffer = calloc(1, kBufferBytes)};
  CHECK(local.engine != NULL);
  CHECK(getLocalIpAndPort(local.engine, local.name, sizeof local.name) == 0);
  CHECK(registerLocalMemory(local.engine, local.buffer, kBufferBytes, "*", 1) == 0);
  return local;
}

void stopEngine(struct TestEngine* local) {
  CHECK(unregisterLocalMemory(local->engine, local->buffer) == 0);
  free(local->buffer);
  destroyTransferEngine(local->engine);
}

transfer_request_t requestFor(int opcode, const struct TestEngine* from, segment_id_t to,
                              uint64_t base, size_t offset, size_t length) {
  return (transfer_request_t){opcode, from->buffer + offset, to, base + offset, length};
}

int awaitTask(transfer_engine_t engine, batch_id_t batch, size_t task) {
  for (;; usleep(200)) {
    transfer_status_t status;
    CHECK(getTransferStatus(engine, batch, task, &status) == 0);
    if (status.status != STATUS_PENDING) return status.status;
  }
}

int transfer(transfer_engine_t engine, transfer_request_t request) {
  const batch_id_t batch = allocateBatchID(engine, 1);
  const int status =
      submitTransfer(engine, batch, &request, 1) == 0 ? awaitTask(engine, batch, 0) : -1;
  CHECK(freeBatchID(engine, batch) == 0);
  return status;
}
