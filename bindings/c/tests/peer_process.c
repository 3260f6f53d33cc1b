#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "testing.h"

struct Peer startPeer(const char* name) {
  int input[2];
  int output[2];
  CHECK(pipe2(input, O_CLOEXEC) == 0 && pipe2(output, O_CLOEXEC) == 0);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input[0], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output[1], STDOUT_FILENO);
  char* arguments[] = {"c_tests", "--peer", (char*)name, NULL};
  struct Peer peer = {.says = fdopen(output[0], "r"), .lifeline = input[1]};
  CHECK(posix_spawn(&peer.pid, "/proc/self/exe", &actions, NULL, arguments, environ) == 0);
  posix_spawn_file_actions_destroy(&actions);
  close(input[0]);
  close(output[1]);
  CHECK(fread(peer.name, sizeof peer.name, 1, peer.says) == 1);
  CHECK(fread(&peer.buffer, sizeof peer.buffer, 1, peer.says) == 1);
  return peer;
}

bool peerFoundPattern(struct Peer* peer) { return fgetc(peer->says) == 'y'; }

void freezePeer(struct Peer* peer) {
  int status = 0;
  CHECK(kill(peer->pid, SIGSTOP) == 0 && waitpid(peer->pid, &status, WUNTRACED) == peer->pid);
}

static int reap(struct Peer* peer) {
  int status = 0;
  close(peer->lifeline);
  CHECK(waitpid(peer->pid, &status, 0) == peer->pid);
  fclose(peer->says);
  return status;
}

void killPeer(struct Peer* peer) {
  CHECK(kill(peer->pid, SIGKILL) == 0);
  reap(peer);
}

void stopPeer(struct Peer* peer) { CHECK(reap(peer) == 0); }

int runPeer(const char* name) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // A frozen one does not see its input end.
  struct End end = startEnd(name);
  const uint64_t buffer = (uint64_t)end.buffer;
  fwrite(end.name, sizeof end.name, 1, stdout);
  fwrite(&buffer, sizeof buffer, 1, stdout);
  struct pollfd lifeline = {.fd = STDIN_FILENO, .events = POLLIN};
  while (fflush(stdout) == 0 && poll(&lifeline, 1, 1) <= 0) {
    int count = 0;
    notify_msg_t* notifications = getNotifsFromEngine(end.engine, &count);
    for (int i = 0; i < count; ++i) {
      const unsigned seed = strtoul(notifications[i].msg, NULL, 10);
      putchar(holds(end.buffer, kBufferBytes, seed) ? 'y' : 'n');
    }
    CHECK(freeNotifsMsgBuf(notifications, count) == 0);
  }
  stopEnd(&end);
  return 0;
}
