/* Tests of the ways in which an engine shuts down. */
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "testing.h"

TEST(AnEngineThatIsShutDownAdmitsNobody) {
  struct TestEngine local = startEngine("127.0.0.1");
  struct TestEngine remote = startEngine("127.0.0.1");
  CHECK(shutdownTransferEngine(remote.engine) == 0 && shutdownTransferEngine(remote.engine) == 0);
  CHECK(openSegment(local.engine, remote.name) < 0 && discoverTopology(remote.engine) < 0);
  stopEngine(&remote);
  stopEngine(&local);
}

static struct TestEngine graceful;
static struct TestEngine ordinary;

static bool isRunning(const struct TestEngine* local) {
  return openSegment(local->engine, local->name) == LOCAL_SEGMENT;
}

static void checkOnlyOneHasStopped(void) {
  CHECK(!isRunning(&graceful) && isRunning(&ordinary));
  _Exit(0);
}

TEST(ExitStopsTheEnginesThatAskedForIt) {
  graceful = startEngine("127.0.0.1");
  ordinary = startEngine("127.0.0.1");
  CHECK(atexit(checkOnlyOneHasStopped) == 0); /* It runs after the library's handler. */
  enableGracefulShutdown(graceful.engine);
  exit(1);
}

static int exitCodeOf(pid_t child) {
  int status = 0;
  CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status));
  return WEXITSTATUS(status);
}

TEST(ASignalEndsTheProcessWithItsCode) {
  const int signals[] = {SIGTERM, SIGINT};
  for (size_t i = 0; i < 2; ++i) {
    const pid_t child = fork();
    if (child == 0) {
      struct TestEngine local = startEngine("127.0.0.1");
      enableGracefulShutdown(local.engine);
      enableGracefulShutdown(local.engine);
      CHECK(raise(signals[i]) == 0);
      /* One program waits, and the other gives up as soon as its calls fail. */
      while (i == 0 || isRunning(&local)) sched_yield();
      exit(1);
    }
    CHECK(exitCodeOf(child) == 128 + signals[i]);
  }
}

TEST(ASignalToAForkedChildLeavesTheParentsEngineAlone) {
  struct TestEngine local = startEngine("127.0.0.1");
  enableGracefulShutdown(local.engine);
  const pid_t child = fork();
  if (child == 0) {
    raise(SIGTERM);
    _exit(1);
  }
  CHECK(exitCodeOf(child) == 128 + SIGTERM);
  CHECK(isRunning(&local));
  stopEngine(&local);
}

/* The device refuses to deregister any MR, so the buffer may still be written. */
TEST(OnStuckRdmaAFailedShutdownIsReported) {
  setenv("MOONQUAKE_SET_LOG_LEVEL", "off", 1);
  struct TestEngine local = startEngine("127.0.0.1");
  CHECK(shutdownTransferEngine(local.engine) < 0);

  char text[kLogBytes];
  const struct StderrCapture capture = beginCapture();
  destroyTransferEngine(local.engine);
  endCapture(capture, text);
  CHECK(strstr(text, "destroyTransferEngine: registered memory may still be written") != NULL);
}
