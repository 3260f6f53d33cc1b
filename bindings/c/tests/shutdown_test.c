/* The ways in which an engine ends. */
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "testing.h"

TEST(AnEngineThatIsShutDownAdmitsNobody) {
  struct End end = startEnd("127.0.0.1");
  struct End other = startEnd("127.0.0.1");
  CHECK(shutdownTransferEngine(other.engine) == 0 && shutdownTransferEngine(other.engine) == 0);
  CHECK(openSegment(end.engine, other.name) < 0 && discoverTopology(other.engine) < 0);
  stopEnd(&other);
  stopEnd(&end);
}

static struct End graceful;
static struct End ordinary;

static bool runs(const struct End* end) {
  return openSegment(end->engine, end->name) == LOCAL_SEGMENT;
}

static void checkOnlyOneHasStopped(void) {
  CHECK(!runs(&graceful) && runs(&ordinary));
  _Exit(0);
}

TEST(ExitStopsTheEnginesThatAskedForIt) {
  graceful = startEnd("127.0.0.1");
  ordinary = startEnd("127.0.0.1");
  CHECK(atexit(checkOnlyOneHasStopped) == 0); /* So it runs after the library's. */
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
      struct End end = startEnd("127.0.0.1");
      enableGracefulShutdown(end.engine);
      enableGracefulShutdown(end.engine);
      CHECK(raise(signals[i]) == 0);
      /* One program waits, and the other gives up as soon as its calls fail. */
      while (i == 0 || runs(&end)) sched_yield();
      exit(1);
    }
    CHECK(exitCodeOf(child) == 128 + signals[i]);
  }
}

TEST(ASignalToAForkedChildLeavesTheParentsEngineAlone) {
  struct End end = startEnd("127.0.0.1");
  enableGracefulShutdown(end.engine);
  const pid_t child = fork();
  if (child == 0) {
    raise(SIGTERM);
    _exit(1);
  }
  CHECK(exitCodeOf(child) == 128 + SIGTERM);
  CHECK(runs(&end));
  stopEnd(&end);
}

/* The device keeps every MR, so the buffer may still be written. */
TEST(OnStuckRdmaAFailedShutdownIsReported) {
  setenv("MOONQUAKE_SET_LOG_LEVEL", "off", 1);
  struct End end = startEnd("127.0.0.1");
  CHECK(shutdownTransferEngine(end.engine) < 0);

  char text[kLogBytes];
  const struct Log log = beginLog();
  destroyTransferEngine(end.engine);
  endLog(log, text);
  CHECK(strstr(text, "destroyTransferEngine: registered memory may still be written") != NULL);
}
