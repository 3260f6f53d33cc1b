// How a session meets what goes wrong in it, and what it leaves behind.
#include <glob.h>
#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <iterator>
#include <mutex>
#include <tuple>
#include <utility>
#include <vector>

#include "harness/lockstep/tests/descriptors.h"
#include "harness/lockstep/tests/seeded_runs.h"

namespace moonquake::lockstep {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

using Sessions = NeedsLockstep;

/// Runs the program with a stack printer that writes one word, and returns the standard error too.
template <typename Program>
std::pair<SeededRun, std::string> runAndCapture(Program program) {
  Options options = optionsWithSeed(1);
  options.print_stack = [] { dprintf(STDERR_FILENO, "[stack]"); };
  testing::internal::CaptureStderr();
  const SeededRun run = runWithOptions(options, [&] {
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    // A sanitizer has a handler of its own.
    signal(SIGSEGV, SIG_DFL);
    return program();
  });
  return {run, testing::internal::GetCapturedStderr()};
}

/// glibc knows a thread by its real id, which it records in a mutex that the thread holds.
pid_t realThreadId() {
  pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
  pthread_mutex_lock(&mutex);
  return mutex.__data.__owner;
}

TEST_F(Sessions, ACallThatIsNotKnownIsNamedOnceAndFails) {
  const Session session(optionsWithSeed(1));
  for (const long number : {SYS_acct, SYS_acct, 1000})
    EXPECT_EQ(resultOf(syscall(number, "")), -ENOSYS);
  EXPECT_THAT(session.outcome().unsupported,
              ElementsAre("the system call acct", "the system call 1000"));
}

TEST_F(Sessions, ADeadlockEndsWithEveryThreadsStack) {
  const auto [run, output] = runAndCapture([] {
    std::mutex mutex;
    const std::scoped_lock lock(mutex);
    std::thread([&] { const std::scoped_lock again(mutex); }).join();
    return true;
  });
  EXPECT_TRUE(run.outcome.deadlocked);
  EXPECT_EQ(run.status, SIGKILL);
  EXPECT_EQ(output, "deadlock: no thread can ever run again\n[stack][stack]");
}

TEST_F(Sessions, ACrashEndsWithEveryThreadsStack) {
  for (const int signal : {SIGSEGV, SIGABRT}) {
    const auto [run, output] = runAndCapture([signal] {
      std::thread(pause).detach();
      if (signal == SIGABRT) std::signal(SIGABRT, SIG_DFL), std::abort();
      const volatile auto* const volatile nowhere = reinterpret_cast<int*>(8 * sizeof(int));
      return *nowhere == 0;
    });
    EXPECT_EQ(run.status, signal);
    EXPECT_FALSE(run.outcome.deadlocked);
    EXPECT_EQ(output, "[stack][stack]");
  }
}

int recurse(int depth) {
  const volatile int kept = depth;
  return depth >= 0 ? recurse(depth + 1) + kept : 0;
}

TEST_F(Sessions, AProcessThatOverflowsItsStackIsSeenToDie) {
  const auto program = [] {
    stack_t no_stack{.ss_flags = SS_DISABLE};
    sigaltstack(&no_stack, nullptr);
    std::thread([&] { sigaltstack(&no_stack, nullptr), recurse(0); }).join();
    return true;
  };
  const SeededRun run = runAndCapture(program).first;
  EXPECT_EQ(run.status, SIGSEGV);
  EXPECT_EQ(runAndCapture(program).first.outcome.hash, run.outcome.hash);
}

TEST_F(Sessions, AProcessThatIsKilledFromOutsideInItsTurnIsSeenToDie) {
  // These pipes are real, so a thread keeps its turn while it waits for one.
  const Pipe victim_id;
  const Pipe silent;
  const pid_t killer = startChild([&] { kill(std::stoi(readText(victim_id.reader)), SIGKILL); });
  const SeededRun run = runWithSeed(1, [&] {
    writeText(victim_id.writer, std::to_string(realThreadId()));
    return readText(silent.reader).empty();
  });
  EXPECT_EQ(run.status, SIGKILL);
  EXPECT_FALSE(run.outcome.deadlocked);
  EXPECT_EQ(waitStatusOf(killer), 0);
}

/// Counts the sessions whose /dev/shm has a file of that name.
std::size_t overlaysWith(const std::string& name) {
  glob_t found{};
  glob(("/dev/shm/moonquake-*/dev/shm/" + name).c_str(), 0, nullptr, &found);
  const std::size_t count = found.gl_pathc;
  globfree(&found);
  return count;
}

TEST_F(Sessions, NothingIsLeftWhenTheFirstProcessOrItsGroupIsKilled) {
  if (access("/dev/shm", W_OK) != 0) GTEST_SKIP() << "/dev/shm is not writable";
  const std::string marker = "marker-" + std::to_string(getpid());
  for (const bool whole_group : {false, true}) {
    Pipe output;
    const pid_t first = startChild([&] {
      setpgid(0, 0);
      // Every process of the session holds this, the monitor included.
      dup2(output.writer.fd(), STDERR_FILENO);
      const Session session(optionsWithSeed(1));
      close(creat(("/dev/shm/" + marker).c_str(), 0600));
      startChild([&] {
        setsid();
        writeText(output.writer, "ready");
        pause();
      });
      for (;;) sleep(1);
    });
    output.writer = {};
    EXPECT_EQ(readText(output.reader), "ready");
    EXPECT_EQ(overlaysWith(marker), 1);
    kill(whole_group ? -first : first, SIGKILL);
    EXPECT_EQ(waitStatusOf(first), SIGKILL);
    pollfd end{output.reader.fd(), POLLIN};
    EXPECT_EQ(poll(&end, 1, 20'000), 1) << "a process is left";
    EXPECT_EQ(overlaysWith(marker), 0);
  }
}

auto stateOfThisProcess() {
  cpu_set_t cpus{};
  sched_getaffinity(0, sizeof cpus, &cpus);
  sigset_t mask{};
  sigprocmask(SIG_BLOCK, nullptr, &mask);
  std::vector<sighandler_t> handlers;
  for (const int signal : {SIGSYS, SIGSEGV, SIGINT, SIGCHLD, SIGUSR1}) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    handlers.push_back(action.sa_handler);
  }
  const char* folder = std::getenv("TMPDIR");
  const std::filesystem::directory_iterator fds("/proc/self/fd");
  return std::tuple(getpid(), CPU_COUNT(&cpus), sched_getscheduler(0), sigismember(&mask, SIGUSR2),
                    handlers, std::string(folder != nullptr ? folder : "unset"),
                    std::distance(begin(fds), end(fds)));
}

TEST_F(Sessions, TheProcessIsAsItWasAfterwards) {
  EXPECT_EQ(waitStatusOf(startChild([] {
              signal(SIGUSR1, [](int) {});
              sigset_t blocked{};
              sigaddset(&blocked, SIGUSR2);
              sigprocmask(SIG_BLOCK, &blocked, nullptr);
              const auto before = stateOfThisProcess();
              const auto start = std::chrono::system_clock::now();
              {
                const Session session(optionsWithSeed(1));
                EXPECT_THAT(whyUnavailable(), HasSubstr("already"));
                startChild(pause);
                startChild([] {});
                std::this_thread::sleep_for(1000h);
              }
              EXPECT_FALSE(active());
              EXPECT_EQ(stateOfThisProcess(), before);
              EXPECT_LT(std::chrono::abs(std::chrono::system_clock::now() - start), 1h);
              EXPECT_EQ(resultOf(waitpid(-1, nullptr, WNOHANG | __WALL)), -ECHILD);
            })),
            0);
}

}  // namespace
}  // namespace moonquake::lockstep
