#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "testing.h"

enum { kMaxTests = 64 };

static struct {
  const char* name;
  void (*run)(void);
} tests[kMaxTests];
static size_t test_count;

void addTest(const char* name, void (*run)(void)) {
  CHECK(test_count < kMaxTests);
  tests[test_count].name = name;
  tests[test_count++].run = run;
}

void failAt(const char* file, int line, const char* condition) {
  fprintf(stderr, "%s:%d: Failure\n%s does not hold\n", file, line, condition);
  _Exit(1);
}

struct StderrCapture beginCapture(void) {
  const struct StderrCapture capture = {tmpfile(), dup(STDERR_FILENO)};
  CHECK(capture.file != NULL && dup2(fileno(capture.file), STDERR_FILENO) >= 0);
  return capture;
}

void endCapture(struct StderrCapture capture, char text[kLogBytes]) {
  CHECK(dup2(capture.real_stderr, STDERR_FILENO) >= 0 && close(capture.real_stderr) == 0);
  memset(text, 0, kLogBytes);
  CHECK(pread(fileno(capture.file), text, kLogBytes - 1, 0) >= 0 && fclose(capture.file) == 0);
}

static bool startsWith(const char* text, const char* start) {
  return strncmp(text, start, strlen(start)) == 0;
}

/* Removes the engine settings that the environment of the test run may hold. */
static void clearSettingVariables(void) {
  for (char** entry = environ; *entry != NULL;) {
    if (!startsWith(*entry, "MOONQUAKE_SET_") && !startsWith(*entry, "MOONQUAKE_CONFIG") &&
        !startsWith(*entry, "MC_")) {
      ++entry;
      continue;
    }
    char* name = strndup(*entry, strcspn(*entry, "="));
    CHECK(unsetenv(name) == 0);
    free(name);
    entry = environ;
  }
}

int main(int argc, char** argv) {
  clearSettingVariables();
  if (argc == 3 && strcmp(argv[1], "--peer") == 0) return runPeer(argv[2]);
  for (size_t i = 0; argc == 2 && i < test_count; ++i) {
    if (strcmp(argv[1], tests[i].name) != 0) continue;
    tests[i].run();
    return 0;
  }
  fprintf(stderr, "usage: c_tests NAME, which is one of:\n");
  for (size_t i = 0; i < test_count; ++i) fprintf(stderr, "  %s\n", tests[i].name);
  return 2;
}
