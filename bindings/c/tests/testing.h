/* What the C tests share: registration, checks, patterns, and a peer in another process. */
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

/* Between these two, standard error goes to a file, whose start is then put in `text`. */
struct Log {
  FILE* file;
  int real_stderr;
};
struct Log beginLog(void);
void endLog(struct Log log, char text[kLogBytes]);

void fill(unsigned char* bytes, size_t length, unsigned seed);
bool holds(const unsigned char* bytes, size_t length, unsigned seed);

/* An engine on loopback, made as NIXL makes one, with one registered buffer of zeros. */
struct End {
  transfer_engine_t engine;
  char name[kNameBytes];
  unsigned char* buffer;
};
struct End startEnd(const char* name);
void stopEnd(struct End* end);

/* For `length` bytes at `offset` of both buffers. */
transfer_request_t requestFor(int opcode, const struct End* from, segment_id_t to, uint64_t base,
                              size_t offset, size_t length);
/* Polls until the task is terminal. */
int awaitTask(transfer_engine_t engine, batch_id_t batch, size_t task);
/* In a batch of its own. Its status, or -1 if it was refused. */
int transfer(transfer_engine_t engine, transfer_request_t request);

/* An End in another process. It takes each notification's message for a seed, and says whether its
 * buffer held that pattern when the notification came. */
struct Peer {
  pid_t pid;
  FILE* says;
  int lifeline;
  char name[kNameBytes];
  uint64_t buffer;
};
struct Peer startPeer(const char* name);
bool peerFoundPattern(struct Peer* peer);
void freezePeer(struct Peer* peer);
void killPeer(struct Peer* peer);
/* Checks that it exits cleanly, so also that no sanitizer objected. */
void stopPeer(struct Peer* peer);
int runPeer(const char* name);
