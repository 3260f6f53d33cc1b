#include <pthread.h>
#include <sys/mman.h>
#include <sys/time.h>

#include <atomic>
#include <csetjmp>
#include <csignal>
#include <vector>

#include "harness/lockstep/tests/descriptors.h"

namespace moonquake::lockstep {
namespace {

/// A test that changes handlers or masks does so in a child.
template <typename Body>
void expectInChild(Body body) {
  EXPECT_EQ(waitStatusOf(startChild(body)), 0);
}

std::atomic<int> handled = 0;
/// Those that a thread other than the main one has handled.
std::atomic<int> handled_elsewhere = 0;

void countSignal(int /*signal*/) {
  if (gettid() != getpid()) ++handled_elsewhere;
  ++handled;
}

void handle(int signal, void (*handler)(int) = countSignal, int flags = 0) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = flags;
  ASSERT_EQ(sigaction(signal, &action, nullptr), 0);
}

sigset_t changeMask(int how, int signal) {
  sigset_t set{};
  sigaddset(&set, signal);
  pthread_sigmask(how, &set, nullptr);
  return set;
}

bool isBlocked(int signal) {
  sigset_t set{};
  pthread_sigmask(SIG_BLOCK, nullptr, &set);
  return sigismember(&set, signal) == 1;
}

bool isPending(int signal) {
  sigset_t set{};
  sigpending(&set);
  return sigismember(&set, signal) == 1;
}

/// The alarm repeats, so that one of them comes during the caller's wait.
void startAlarms() {
  const itimerval often{{0, 2'000}, {0, 2'000}};
  setitimer(ITIMER_REAL, &often, nullptr);
}

MOONQUAKE_ON_BOTH_KERNELS(Signals);

TEST_P(Signals, ABlockedOneIsPendingOnceUntilItIsUnblocked) {
  expectInChild([] {
    handle(SIGUSR1);
    changeMask(SIG_BLOCK, SIGUSR1);
    raise(SIGUSR1);
    raise(SIGUSR1);
    EXPECT_TRUE(isPending(SIGUSR1));
    expectInChild([] { EXPECT_TRUE(isBlocked(SIGUSR1) && !isPending(SIGUSR1)); });
    EXPECT_EQ(handled, 0);
    changeMask(SIG_UNBLOCK, SIGUSR1);
    EXPECT_EQ(handled, 1);
  });
}

TEST_P(Signals, IgnoringOneDiscardsIt) {
  expectInChild([] {
    changeMask(SIG_BLOCK, SIGUSR1);
    raise(SIGUSR1);
    kill(getpid(), SIGUSR1);
    handle(SIGUSR1, SIG_IGN);
    EXPECT_FALSE(isPending(SIGUSR1));
  });
}

TEST_P(Signals, AHandlerBlocksItsOwnAndMayResetItself) {
  expectInChild([] {
    const auto note_mask = [](int signal) { handled = isBlocked(signal) ? 1 : 2; };
    handle(SIGUSR1, note_mask);
    raise(SIGUSR1);
    EXPECT_EQ(handled, 1);
    EXPECT_FALSE(isBlocked(SIGUSR1));
    handle(SIGUSR1, note_mask, SA_NODEFER | SA_RESETHAND);
    raise(SIGUSR1);
    EXPECT_EQ(handled, 2);
    EXPECT_EQ(signal(SIGUSR1, SIG_IGN), SIG_DFL);
  });
}

TEST_P(Signals, AHandlerInterruptsWaits) {
  expectInChild([] {
    const Pipe pipe;
    handle(SIGALRM);
    startAlarms();
    EXPECT_EQ(readText(pipe.reader), "EINTR");
    EXPECT_EQ(resultOf(pause()), -EINTR);
    handle(SIGALRM, countSignal, SA_RESTART);
    EXPECT_EQ(resultOf(poll(nullptr, 0, -1)), -EINTR);
    timespec time{100, 0};
    EXPECT_EQ(resultOf(nanosleep(&time, &time)), -EINTR);
    EXPECT_THAT(time.tv_sec, testing::AllOf(testing::Gt(50), testing::Le(100)));
  });
}

TEST_P(Signals, AReadIsRestartedIfTheHandlerAsksForIt) {
  expectInChild([] {
    static const Pipe kPipe;
    const auto write_at_last = [](int /*signal*/) {
      if (++handled == 3) writeText(kPipe.writer, "a");
    };
    handle(SIGALRM, write_at_last, SA_RESTART);
    startAlarms();
    EXPECT_EQ(readText(kPipe.reader), "a");
  });
}

TEST_P(Signals, OneForTheProcessInterruptsItsMainThread) {
  expectInChild([] {
    const Pipe pipe;
    handle(SIGUSR1, countSignal, SA_NODEFER);
    const std::jthread sender([&](const std::stop_token& stop) {
      for (int sent = 0; sent < 1000 && !stop.stop_requested(); ++sent) {
        usleep(2'000);
        kill(getpid(), SIGUSR1);
      }
      writeText(pipe.writer, "never interrupted");
    });
    for (int round = 0; round < 8; ++round) {
      EXPECT_EQ(readText(pipe.reader), "EINTR");
      EXPECT_EQ(handled_elsewhere, 0);
    }
  });
}

TEST_P(Signals, OneForTheProcessGoesToAThreadThatDoesNotBlockIt) {
  expectInChild([] {
    handle(SIGUSR1);
    const std::jthread taker([] {
      while (handled == 0) usleep(1'000);
      EXPECT_EQ(handled_elsewhere, 1);
    });
    changeMask(SIG_BLOCK, SIGUSR1);
    kill(getpid(), SIGUSR1);
  });
}

TEST_P(Signals, AThreadCanWaitForOne) {
  expectInChild([] {
    const sigset_t set = changeMask(SIG_BLOCK, SIGUSR1);
    const timespec brief{0, 1'000'000};
    EXPECT_EQ(resultOf(sigtimedwait(&set, nullptr, &brief)), -EAGAIN);
    const auto sender = afterAPause([] { kill(getpid(), SIGUSR1); });
    siginfo_t info{};
    EXPECT_EQ(sigwaitinfo(&set, &info), SIGUSR1);
    EXPECT_EQ(info.si_pid, getpid());
    EXPECT_FALSE(isPending(SIGUSR1));
  });
}

TEST_P(Signals, ATemporaryMaskLetsOneInOnlyIfTheCallIsInterrupted) {
  expectInChild([] {
    const Pipe pipe;
    const sigset_t none{};
    handle(SIGUSR1);
    changeMask(SIG_BLOCK, SIGUSR1);
    raise(SIGUSR1);
    pollfd ready{pipe.writer.fd(), POLLOUT};
    EXPECT_EQ(ppoll(&ready, 1, nullptr, &none), 1);
    ASSERT_EQ(handled, 0);
    const timespec no_wait{};
    EXPECT_EQ(resultOf(ppoll(nullptr, 0, &no_wait, &none)), -EINTR);
    raise(SIGUSR1);
    EXPECT_EQ(handled, 1);
    EXPECT_EQ(resultOf(sigsuspend(&none)), -EINTR);
    EXPECT_EQ(handled, 2);
    EXPECT_TRUE(isBlocked(SIGUSR1));
  });
}

TEST_P(Signals, AnAlarmIsNotInheritedAndEndsAProcessByDefault) {
  EXPECT_EQ(waitStatusOf(startChild([] {
              alarm(100);
              if (waitStatusOf(startChild([] { _exit(static_cast<int>(alarm(0))); })) != 0) return;
              if (alarm(0) < 50) return;
              startAlarms();
              pause();
            })),
            SIGALRM);
}

sigjmp_buf jump_target;
void jumpOut(int signal) { siglongjmp(jump_target, signal); }

TEST_P(Signals, AHandlerCanJumpOutOfAWaitOrAFault) {
  expectInChild([] {
    Pipe pipe;
    handle(SIGALRM, jumpOut);
    if (sigsetjmp(jump_target, 1) == 0) {
      startAlarms();
      char byte = 0;
      FAIL() << read(pipe.reader.fd(), &byte, 1);
    }
    handle(SIGALRM, SIG_IGN);
    EXPECT_FALSE(isBlocked(SIGALRM));
    pipe.reader = {};
    EXPECT_EQ(pendingEventsOf(pipe.writer, 0), POLLERR) << "the read still holds the pipe";

    handle(SIGSEGV, jumpOut);
    void* page = mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (handled = 0; handled < 2; ++handled) {
      if (sigsetjmp(jump_target, 1) == 0) FAIL() << *static_cast<volatile int*>(page);
    }
  });
}

TEST_P(Signals, AHandlerCanMendAFaultAndReturn) {
  expectInChild([] {
    struct sigaction action{};
    action.sa_flags = SA_SIGINFO;
    action.sa_sigaction = [](int, siginfo_t* info, void*) {
      mprotect(info->si_addr, 4096, PROT_READ);
    };
    sigaction(SIGSEGV, &action, nullptr);
    void* page = mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT_EQ(*static_cast<volatile int*>(page), 0);
  });
}

TEST_P(Signals, AProgramMayBlockOrTakeOverEverySignal) {
  expectInChild([] {
    handle(SIGSYS);
    raise(SIGSYS);
    EXPECT_EQ(handled, 1);
    sigset_t all{};
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, nullptr);
    EXPECT_EQ(usleep(1), 0);
    EXPECT_FALSE(isBlocked(SIGKILL));
    EXPECT_EQ(signal(SIGKILL, SIG_IGN), SIG_ERR);
  });
}

TEST_P(Signals, CancellingABlockedThreadUnwindsIt) {
  static Pipe* shared = nullptr;
  Pipe pipe;
  shared = &pipe;
  const auto wait = [](void*) -> void* {
    const FileDescriptor closed_by_unwinding = std::move(shared->reader);
    readText(closed_by_unwinding);
    return nullptr;
  };
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, nullptr, wait, nullptr), 0);
  usleep(5'000);
  pthread_cancel(thread);
  void* result = nullptr;
  pthread_join(thread, &result);
  EXPECT_EQ(result, PTHREAD_CANCELED);
  EXPECT_EQ(pendingEventsOf(pipe.writer, 0), POLLERR);
}

}  // namespace
}  // namespace moonquake::lockstep
