// How processes end, stop and are waited for, and how they map memory.
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <csignal>

#include "harness/lockstep/tests/descriptors.h"

namespace moonquake::lockstep {
namespace {

void waitForEver() {
  for (;;) pause();
}

MOONQUAKE_ON_BOTH_KERNELS(Processes);

TEST_P(Processes, AStatusSaysHowTheChildEnded) {
  EXPECT_EQ(waitStatusOf(startChild([] { _exit(256 + 7); })), W_EXITCODE(7, 0));
  EXPECT_EQ(waitStatusOf(startChild([] { raise(SIGKILL); })), SIGKILL);
  EXPECT_EQ(waitStatusOf(startChild([] { std::jthread([] { _exit(3); }); })), W_EXITCODE(3, 0));
  for (const int signal : {SIGTERM, SIGKILL}) {
    const pid_t child = startChild(waitForEver);
    EXPECT_EQ(waitpid(child, nullptr, WNOHANG), 0);
    kill(child, signal);
    EXPECT_EQ(waitStatusOf(child), signal);
    EXPECT_EQ(resultOf(kill(child, 0)), -ESRCH);
    EXPECT_EQ(resultOf(waitpid(child, nullptr, 0)), -ECHILD);
  }
}

TEST_P(Processes, AZombieStaysUntilItIsReaped) {
  const pid_t parent = getpid();
  const pid_t child = startChild([parent] { _exit(getppid() == parent ? 5 : 6); });
  siginfo_t info{};
  EXPECT_EQ(waitid(P_PID, child, &info, WEXITED | WNOWAIT), 0);
  EXPECT_EQ(info.si_pid, child);
  EXPECT_EQ(info.si_code, CLD_EXITED);
  EXPECT_EQ(info.si_status, 5);
  EXPECT_EQ(kill(child, SIGTERM), 0);
  EXPECT_EQ(waitStatusOf(child), W_EXITCODE(5, 0));
}

TEST_P(Processes, AParentMayDeclineItsChildrensStatuses) {
  for (const bool ignores : {true, false}) {
    EXPECT_EQ(waitStatusOf(startChild([ignores] {
                struct sigaction action{};
                action.sa_handler = ignores ? SIG_IGN : SIG_DFL;
                action.sa_flags = ignores ? 0 : SA_NOCLDWAIT;
                sigaction(SIGCHLD, &action, nullptr);
                startChild([] {});
                EXPECT_EQ(resultOf(wait(nullptr)), -ECHILD);
              })),
              0);
  }
}

TEST_P(Processes, AStoppedOneDoesNothingUntilItIsContinued) {
  const Pipe requests;
  const Pipe replies;
  const pid_t child = startChild([&] {
    writeText(replies.writer, readText(requests.reader));
    waitForEver();
  });
  kill(child, SIGSTOP);
  EXPECT_EQ(waitStatusOf(child, WUNTRACED), W_STOPCODE(SIGSTOP));
  writeText(requests.writer, "a");
  usleep(5'000);
  EXPECT_EQ(pendingEventsOf(replies.reader), 0);
  EXPECT_EQ(waitpid(child, nullptr, WUNTRACED | WNOHANG), 0);
  kill(child, SIGCONT);
  EXPECT_EQ(readText(replies.reader), "a");
  EXPECT_TRUE(WIFCONTINUED(waitStatusOf(child, WCONTINUED | WNOHANG)));
  kill(child, SIGSTOP);
  kill(child, SIGKILL);
  EXPECT_EQ(waitStatusOf(child), SIGKILL);
}

TEST_P(Processes, OneCanStopItself) {
  const pid_t child = startChild([] {
    // Linux discards SIGTSTP in a group that has no parent in its session.
    setpgid(0, 0);
    signal(SIGTSTP, SIG_DFL);
    raise(SIGTSTP);
  });
  EXPECT_EQ(waitStatusOf(child, WUNTRACED), W_STOPCODE(SIGTSTP));
  kill(child, SIGCONT);
  EXPECT_EQ(waitStatusOf(child), 0);
}

TEST_P(Processes, AGroupIsSignalledAndWaitedForAsOne) {
  const pid_t leader = startChild(waitForEver);
  const pid_t member = startChild(waitForEver);
  setpgid(leader, leader);
  setpgid(member, leader);
  EXPECT_EQ(getpgid(member), leader);
  kill(-leader, SIGTERM);
  const std::array reaped{waitpid(-leader, nullptr, 0), waitpid(-leader, nullptr, 0)};
  EXPECT_THAT(reaped, testing::UnorderedElementsAre(leader, member));
}

TEST_P(Processes, AnOrphanGetsItsDeathSignalAndGoesToTheSubreaper) {
  EXPECT_EQ(waitStatusOf(startChild([] {
              prctl(PR_SET_CHILD_SUBREAPER, 1);
              const pid_t parent = startChild([] {
                const Pipe ready;
                startChild([&] {
                  prctl(PR_SET_PDEATHSIG, SIGTERM);
                  writeText(ready.writer, "a");
                  waitForEver();
                });
                readText(ready.reader);
              });
              EXPECT_EQ(waitStatusOf(parent), 0);
              int status = 0;
              EXPECT_GT(wait(&status), 0);
              EXPECT_EQ(status, SIGTERM);
            })),
            0);
}

TEST_P(Processes, OneOutlivesItsMainThread) {
  EXPECT_EQ(waitStatusOf(startChild([] {
              afterAPause([] { _exit(4); }).detach();
              syscall(SYS_exit, 0);
            })),
            W_EXITCODE(4, 0));
}

MOONQUAKE_ON_BOTH_KERNELS(Mappings);

constexpr std::size_t kPage = 4096;

char* mapPages(std::size_t pages, void* at = nullptr, int flags = MAP_PRIVATE) {
  return static_cast<char*>(
      mmap(at, pages * kPage, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0));
}

TEST_P(Mappings, ANewOneNeverOverlapsWhatIsLeftOfAnother) {
  char* const first = mapPages(3);
  first[0] = first[2 * kPage] = 'a';
  munmap(first + kPage, kPage);
  char* const second = mapPages(2, first + kPage);
  EXPECT_TRUE(second + 2 * kPage <= first || second >= first + 3 * kPage);
  EXPECT_EQ(mapPages(1, first, MAP_PRIVATE | MAP_FIXED_NOREPLACE), MAP_FAILED);
  EXPECT_EQ(errno, EEXIST);
  EXPECT_EQ(mapPages(1, first, MAP_PRIVATE | MAP_FIXED), first);
  EXPECT_EQ(first[0], 0);
  EXPECT_EQ(first[2 * kPage], 'a');
  munmap(first, kPage);
  munmap(first + 2 * kPage, kPage);
  munmap(second, 2 * kPage);
}

TEST_P(Mappings, KeepTheirBytesAsTheyGrowAndShrink) {
  char* const small = mapPages(2);
  small[0] = 'a';
  EXPECT_EQ(mremap(small, kPage, 2 * kPage, 0), MAP_FAILED);
  auto* const large = static_cast<char*>(mremap(small, 2 * kPage, 1000 * kPage, MREMAP_MAYMOVE));
  ASSERT_NE(large, MAP_FAILED);
  large[999 * kPage] = 'b';
  EXPECT_EQ(mremap(large, 1000 * kPage, kPage, MREMAP_MAYMOVE), large);
  EXPECT_EQ(large[0], 'a');
  munmap(large, kPage);
}

TEST_P(Mappings, OnlyASharedOneShowsAChildsWrites) {
  const std::array pages{mapPages(1, nullptr, MAP_SHARED), mapPages(1)};
  waitStatusOf(startChild([&] { *pages[0] = *pages[1] = 'a'; }));
  EXPECT_EQ(*pages[0], 'a');
  EXPECT_EQ(*pages[1], 0);
  for (char* page : pages) munmap(page, kPage);
}

TEST_P(Mappings, RefuseBadArguments) {
  const auto error = [](std::size_t size, int flags, int fd) {
    return mmap(nullptr, size, PROT_READ, flags, fd, 0) == MAP_FAILED ? errno : 0;
  };
  EXPECT_EQ(error(0, MAP_PRIVATE | MAP_ANONYMOUS, -1), EINVAL);
  EXPECT_EQ(error(std::size_t{1} << 60, MAP_PRIVATE | MAP_ANONYMOUS, -1), ENOMEM);
  EXPECT_EQ(error(kPage, MAP_SHARED, -1), EBADF);
  const FileDescriptor file(memfd_create("file", 0));
  void* validated = mmap(nullptr, kPage, PROT_READ, MAP_SHARED_VALIDATE, file.fd(), 0);
  EXPECT_NE(validated, MAP_FAILED);
  munmap(validated, kPage);
}

}  // namespace
}  // namespace moonquake::lockstep
