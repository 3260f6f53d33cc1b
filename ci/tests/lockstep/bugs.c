// A program with two threads, and the bug that its argument names.
#define _GNU_SOURCE
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static const char* bug = "";
static int counter;

static int is(const char* name) { return strcmp(bug, name) == 0; }

void* incrementInTwoSteps(void* unused) {
  pthread_mutex_lock(&mutex);
  const int seen = counter;
  pthread_mutex_unlock(&mutex);
  pthread_mutex_lock(&mutex);
  counter = seen + 1;
  pthread_mutex_unlock(&mutex);
  return unused;
}

// Only this thread's stack points to the block, so a leak check must find that stack.
void* holdBlock(void* unused) {
  void* volatile block = malloc(55);
  for (;;) pause();
  return block != NULL ? unused : NULL;
}

void* loseBlock(void* unused) { return malloc(77) != NULL ? unused : NULL; }

void storeTo(volatile int* place) { *place = 1; }

int main(int argc, char** argv) {
  if (argc > 1) bug = argv[1];
  pthread_t other;
  if (is("race") || is("deadlock")) {
    if (is("deadlock")) {
      // The device's own threads must not hide the deadlock.
      if (ibv_open_device(*ibv_get_device_list(NULL)) == NULL) return 2;
      pthread_mutex_lock(&mutex);
    }
    pthread_create(&other, NULL, incrementInTwoSteps, NULL);
    if (is("race")) incrementInTwoSteps(NULL);
    pthread_join(other, NULL);
    return counter == 2 ? 0 : 9;
  }
  pthread_create(&other, NULL, holdBlock, NULL);
  for (; counter < 10; ++counter) usleep(100000);
  if (is("crash")) storeTo(NULL);
  if (is("unsupported")) syscall(SYS_msgctl, -1, 0, NULL);
  if (is("use-after-free")) {
    int* block = malloc(sizeof *block);
    free(block);
    storeTo(block);
  }
  if (is("leak")) {
    pthread_create(&other, NULL, loseBlock, NULL);
    pthread_join(other, NULL);
  }
  return 0;
}
