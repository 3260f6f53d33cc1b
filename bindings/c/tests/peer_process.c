#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "testing.h"

struct PeerProcess startPeer(const char* name) {
  int input[2];
  int output[2];
  CHECK(pipe2(input, O_CLOEXEC) == 0 && pipe2(output, O_CLOEXEC) == 0);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input[0], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output[1], STDOUT_FILENO);
  char* arguments[] = {"c_tests", "--peer", (char*)name, NULL};
  struct PeerProcess peer = {.stdout_pipe = fdopen(output[0], "r"), .stdin_pipe = input[1]};
  CHECK(posix_spawn(&peer.pid, "/proc/self/exe", &actions, NULL, arguments, environ) == 0);
  posix_spawn_file_actions_destroy(&actions);
  close(input[0]);
  close(output[1]);
  CHECK(fread(peer.name, sizeof peer.name, 1, peer.stdout_pipe) == 1);
  CHECK(fread(&peer.buffer, sizeof peer.buffer, 1, peer.stdout_pipe) == 1);
  return peer;
}

bool peerFoundPattern(struct PeerProcess* peer) { return fgetc(peer->stdout_pipe) == 'y'; }

void freezePeer(struct PeerProcess* peer) {
  int status = 0;
  CHECK(kill(peer->pid, SIGSTOP) == 0 && waitpid(peer->pid, &status, WUNTRACED) == peer->pid);
}

static int reap(struct PeerProcess* peer) {
  int status = 0;
  close(peer->stdin_pipe);
  CHECK(waitpid(peer->pid, &status, 0) == peer->pid);
  fclose(peer->stdout_pipe);
  return status;
}

void killPeer(struct PeerProcess* peer) {
  CHECK(kill(peer->pid, SIGKILL) == 0);
  reap(peer);
}

void stopPeer(struct PeerProcess* peer) { CHECK(reap(peer) == 0); }

int runPeer(const char* name) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // A stopped peer would not see its standard input close.
  struct TestEngine local = startEngine(name);
  const uint64_t buffer = (uint64_t)local.buffer;
  fwrite(local.name, sizeof local.name, 1, stdout);
  fwrite(&buffer, sizeof buffer, 1, stdout);
  struct pollfd stdin_poll = {.fd = STDIN_FILENO, .events = POLLIN};
  while (fflush(stdout) == 0 && poll(&stdin_poll, 1, 1) <= 0) {
    int count = 0;
    notify_msg_t* notifications = getNotifsFromEngine(local.engine, &count);
    for (int i = 0; i < count; ++i) {
      const unsigned seed = strtoul(notifications[i].msg, NULL, 10);
      putchar(holdsPattern(local.buffer, kBufferBytes, seed) ? 'y' : 'n');
    }
    CHECK(freeNotifsMsgBuf(notifications, count) == 0);
  }
  stopEngine(&local);
  return 0;
}
