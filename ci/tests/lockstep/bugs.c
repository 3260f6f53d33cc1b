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

int recurse(int depth) { return depth < 0 ? 0 : recurse(depth + 1) + 1; }

void* overflowStack(void* unused) { return recurse(0) > 0 ? unused : NULL; }

static volatile long rounds, stop;

static int isStopped(void) { return stop != 0; }

// These loops make no system call, and their registers repeat.
void* spin(void* unused) {
  const int counts = is("count");
  if (is("compute")) __asm__ volatile("1: incq %0; cmpq $200000000, %0; jl 1b" : "+m"(rounds));
  while (!isStopped()) {
    if (counts) __asm__ volatile("incq %0" : "+m"(rounds));
  }
  return unused;
}

// An acknowledgement never comes, so the device sets a timer, and lets it expire.
static void failOneWrite(void) {
  struct ibv_context* device = ibv_open_device(*ibv_get_device_list(NULL));
  struct ibv_cq* cq = ibv_create_cq(device, 1, NULL, NULL, 0);
  struct ibv_qp_init_attr shape = {
      .send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
  struct ibv_qp* qp = ibv_create_qp(ibv_alloc_pd(device), &shape);
  struct ibv_qp_attr to = {.qp_state = IBV_QPS_INIT,
                           .port_num = 1,
                           .path_mtu = IBV_MTU_1024,
                           .dest_qp_num = qp->qp_num + 1,
                           .timeout = 14,
                           .ah_attr = {.is_global = 1, .port_num = 1, .grh.sgid_index = 1}};
  ibv_query_gid(device, 1, 1, &to.ah_attr.grh.dgid);
  ibv_modify_qp(qp, &to, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  to.qp_state = IBV_QPS_RTR;
  ibv_modify_qp(qp, &to,
                IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                    IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  to.qp_state = IBV_QPS_RTS;
  // This is 550 s, which is longer than an event loop sleeps at once.
  if (is("long-timeout")) to.timeout = 27;
  ibv_modify_qp(qp, &to,
                IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                    IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
  struct ibv_send_wr write = {.opcode = IBV_WR_RDMA_WRITE}, *refused;
  if (ibv_post_send(qp, &write, &refused) != 0) exit(2);
  struct ibv_wc completion;
  while (ibv_poll_cq(cq, 1, &completion) == 0) sleep(1);
}

int main(int argc, char** argv) {
  if (argc > 1) bug = argv[1];
  pthread_t other;
  if (is("poll") || is("count") || is("compute")) {
    pthread_create(&other, NULL, spin, NULL);
    usleep(is("poll") ? 5000 : 50);
    printf("rounds: %ld\n", rounds);
    stop = 1;
    return pthread_join(other, NULL);
  }
  if (is("long-timeout")) {
    failOneWrite();
    return 0;
  }
  if (is("race") || is("deadlock")) {
    if (is("deadlock")) {
      // The device's own threads and timers must not hide the deadlock.
      failOneWrite();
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
  if (is("overflow")) overflowStack(NULL);
  if (is("thread-overflow")) {
    pthread_create(&other, NULL, overflowStack, NULL);
    pthread_join(other, NULL);
  }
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
