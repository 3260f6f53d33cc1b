/* Helpers for the C tests: test registration, checks, data patterns and a peer process. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <sys/types.h>
#include <transfer_engine_c.h>

#define TEST(name)                                                                         \
  static void test##name(void);                                                            \
  __attribute__((constructor)) static void add##name(void) { addTest(#name, test##name); } \
  static void test##name(void)

#define CHECK(condition) ((condition) ? (void)0 : failAt(__FILE__, __LINE__, #condition))

void addTest(const char* name, void (*run)(void));
_Noreturn void failAt(const char* file, int line, const char* condition);

enum { kBufferBytes = 1 << 20, kNameBytes = 64, kLogBytes = 1024 };

/* Redirects standard error to a file. endCapture copies the start of that file to `text`. */
struct StderrCapture {
  FILE* file;
  int real_stderr;
};
struct StderrCapture beginCapture(void);
void endCapture(struct StderrCapture capture, char text[kLogBytes]);

void fillPattern(unsigned char* bytes, size_t length, unsigned seed);
bool holdsPattern(const unsigned char* bytes, size_t length, unsigned seed);

/* An engine on loopback, made as NIXL makes one, with one registered buffer of zeros. */
struct TestEngine {
  transfer_engine_t engine;
  char name[kNameBytes];
  unsigned char* buffer;
};
struct TestEngine startEngine(const char* name);
void stopEngine(struct TestEngine* local);

/* Returns a request for `length` bytes at `offset` of both buffers. */
transfer_request_t requestFor(int opcode, const struct TestEngine* from, segment_id_t to,
                              uint64_t base, size_t offset, size_t length);
/* Polls until the task is terminal. */
int awaitTask(transfer_engine_t engine, batch_id_t batch, size_t task);
/* Runs the request in a batch of its own. Returns its status, or -1 if it was refused. */
int transfer(transfer_engine_t engine, transfer_request_t request);

/* A TestEngine in another process. It reads a seed from each notification, and reports whether its
 * buffer held that pattern when the notification came. */
struct PeerProcess {
  pid_t pid;
  FILE* stdout_pipe;
  int stdin_pipe;
  char name[kNameBytes];
  uint64_t buffer;
};
struct PeerProcess startPeer(const char* name);
bool peerFoundPattern(struct PeerProcess* peer);
void freezePeer(struct PeerProcess* peer);
void killPeer(struct PeerProcess* peer);
/* Checks that the peer exits cleanly, which also shows that no sanitizer reported an error. */
void stopPeer(struct PeerProcess* peer);
int runPeer(const char* name);
