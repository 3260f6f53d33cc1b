// epoll, poll and select.
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/select.h>

#include <algorithm>
#include <chrono>
#include <vector>

#include "harness/lockstep/tests/descriptors.h"

namespace moonquake::lockstep {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

struct EpollInstance {
  long control(int operation, const FileDescriptor& item, std::uint32_t events = EPOLLIN) const {
    epoll_event event{events, {.fd = item.fd()}};
    return resultOf(epoll_ctl(file.fd(), operation, item.fd(), &event));
  }

  /// Returns the descriptors that have events.
  std::vector<int> wait(int timeout = 0, int capacity = 8) const {
    std::vector<epoll_event> events(capacity);
    events.resize(std::max(epoll_wait(file.fd(), events.data(), capacity, timeout), 0));
    std::vector<int> ready;
    ready.reserve(events.size());
    for (const epoll_event& event : events) ready.push_back(int{event.data.fd});
    return ready;
  }

  FileDescriptor file{epoll_create1(0)};
};

MOONQUAKE_ON_BOTH_KERNELS(Epolls);

TEST_P(Epolls, ALevelIsReportedWhileItLastsAndItemsTakeTurns) {
  const EpollInstance epoll;
  const Pipe first;
  const Pipe second;
  for (const Pipe* pipe : {&first, &second}) {
    epoll.control(EPOLL_CTL_ADD, pipe->reader);
    writeText(pipe->writer, "a");
  }
  for (const Pipe* pipe : {&first, &second, &first})
    EXPECT_THAT(epoll.wait(0, 1), ElementsAre(pipe->reader.fd()));
  readText(first.reader);
  EXPECT_THAT(epoll.wait(), ElementsAre(second.reader.fd()));
}

TEST_P(Epolls, AnEdgeIsReportedOnceForEachWrite) {
  const EpollInstance epoll;
  const FileDescriptor event(eventfd(1, 0));
  epoll.control(EPOLL_CTL_ADD, event, EPOLLIN | EPOLLET);
  EXPECT_THAT(epoll.wait(), ElementsAre(event.fd()));
  EXPECT_THAT(epoll.wait(), IsEmpty());
  eventfd_write(event.fd(), 1);
  EXPECT_THAT(epoll.wait(), ElementsAre(event.fd()));
  epoll.control(EPOLL_CTL_MOD, event, EPOLLIN | EPOLLET);
  EXPECT_THAT(epoll.wait(), ElementsAre(event.fd()));
  eventfd_write(event.fd(), 1);
  readText(event);
  EXPECT_THAT(epoll.wait(), IsEmpty());
}

TEST_P(Epolls, AnEdgeOfRoomFollowsAFullPipe) {
  const EpollInstance epoll;
  const Pipe pipe(O_NONBLOCK);
  writeText(pipe.writer, std::string(fcntl(pipe.writer.fd(), F_GETPIPE_SZ), 'x'));
  epoll.control(EPOLL_CTL_ADD, pipe.writer, EPOLLOUT | EPOLLET);
  EXPECT_THAT(epoll.wait(), IsEmpty());
  readText(pipe.reader, 1 << 20);
  EXPECT_THAT(epoll.wait(), ElementsAre(pipe.writer.fd()));
}

TEST_P(Epolls, AOneShotItemIsSilentUntilItIsArmedAgain) {
  const EpollInstance epoll;
  Pipe pipe;
  epoll.control(EPOLL_CTL_ADD, pipe.reader, EPOLLIN | EPOLLONESHOT);
  writeText(pipe.writer, "a");
  EXPECT_THAT(epoll.wait(), ElementsAre(pipe.reader.fd()));
  pipe.writer = {};
  EXPECT_THAT(epoll.wait(), IsEmpty());
  epoll.control(EPOLL_CTL_MOD, pipe.reader, 0);
  EXPECT_THAT(epoll.wait(), ElementsAre(pipe.reader.fd())) << "a hang-up needs no asking";
}

TEST_P(Epolls, ANestedOneWakesTheOuterOneButTheyMayFormNoLoop) {
  const EpollInstance outer;
  const EpollInstance inner;
  const Pipe pipe;
  inner.control(EPOLL_CTL_ADD, pipe.reader);
  outer.control(EPOLL_CTL_ADD, inner.file);
  ASSERT_EQ(inner.control(EPOLL_CTL_ADD, outer.file), -ELOOP);
  const auto writer = afterAPause([&] { writeText(pipe.writer, "a"); });
  EXPECT_THAT(outer.wait(-1), ElementsAre(inner.file.fd()));
  readText(pipe.reader);
  EXPECT_THAT(outer.wait(), IsEmpty());
}

TEST_P(Epolls, AnItemLastsUntilTheLastCopyOfItsFileIsClosed) {
  const EpollInstance epoll;
  FileDescriptor event(eventfd(1, 0));
  const int number = event.fd();
  FileDescriptor copy(dup(number));
  epoll.control(EPOLL_CTL_ADD, event);
  event = {};
  EXPECT_THAT(epoll.wait(), ElementsAre(number));
  copy = {};
  EXPECT_THAT(epoll.wait(), IsEmpty());
}

TEST_P(Epolls, AddingAReadyItemWakesAWaiter) {
  const EpollInstance epoll;
  const FileDescriptor event(eventfd(1, 0));
  const auto adder = afterAPause([&] { epoll.control(EPOLL_CTL_ADD, event); });
  EXPECT_THAT(epoll.wait(-1), ElementsAre(event.fd()));
}

TEST_P(Epolls, RefuseBadArguments) {
  const EpollInstance epoll;
  const Pipe pipe;
  EXPECT_EQ(epoll.control(EPOLL_CTL_MOD, pipe.reader), -ENOENT);
  EXPECT_EQ(epoll.control(EPOLL_CTL_DEL, pipe.reader), -ENOENT);
  EXPECT_EQ(epoll.control(EPOLL_CTL_ADD, pipe.reader), 0);
  EXPECT_EQ(epoll.control(EPOLL_CTL_ADD, pipe.reader), -EEXIST);
  EXPECT_EQ(epoll.control(9, pipe.reader), -EINVAL);
  EXPECT_EQ(epoll.control(EPOLL_CTL_ADD, epoll.file), -EINVAL);
  EXPECT_EQ(epoll.control(EPOLL_CTL_ADD, FileDescriptor()), -EBADF);
  EXPECT_EQ(epoll.control(EPOLL_CTL_ADD, FileDescriptor(memfd_create("file", 0))), -EPERM);
  EXPECT_EQ(EpollInstance{FileDescriptor()}.control(EPOLL_CTL_ADD, pipe.reader), -EBADF);
  epoll_event event{};
  EXPECT_EQ(resultOf(epoll_wait(pipe.reader.fd(), &event, 1, 0)), -EINVAL);
  EXPECT_EQ(resultOf(epoll_wait(-1, &event, 1, 0)), -EBADF);
}

MOONQUAKE_ON_BOTH_KERNELS(Polls);

TEST_P(Polls, PollReportsEachEntryByItself) {
  const Pipe pipe;
  const FileDescriptor file(memfd_create("file", 0));
  const int closed = FileDescriptor(dup(file.fd())).fd();
  std::array<pollfd, 5> entries{{{pipe.reader.fd(), POLLIN},
                                 {pipe.writer.fd(), POLLWRNORM},
                                 {-1, POLLIN, POLLIN},
                                 {closed, POLLIN},
                                 {file.fd(), POLLIN}}};
  EXPECT_EQ(poll(entries.data(), entries.size(), -1), 3);
  std::vector<int> events(entries.size());
  std::ranges::transform(entries, events.begin(), &pollfd::revents);
  EXPECT_THAT(events, ElementsAre(0, POLLWRNORM, 0, POLLNVAL, POLLIN));
}

TEST_P(Polls, PollWaitsForItsTimeoutOrAnEvent) {
  const Pipe pipe;
  pollfd entry{pipe.reader.fd(), POLLIN};
  const auto start = std::chrono::steady_clock::now();
  EXPECT_EQ(poll(&entry, 1, 3), 0);
  EXPECT_GE(std::chrono::steady_clock::now() - start, std::chrono::milliseconds(3));
  const auto writer = afterAPause([&] { writeText(pipe.writer, "a"); });
  EXPECT_EQ(poll(&entry, 1, -1), 1);
}

fd_set setOf(std::initializer_list<int> fds) {
  fd_set set{};
  for (const int fd : fds) FD_SET(fd, &set);
  return set;
}

TEST_P(Polls, SelectLeavesOnlyWhatIsReady) {
  const Pipe pipe;
  fd_set reads = setOf({pipe.reader.fd()});
  fd_set writes = setOf({pipe.writer.fd()});
  EXPECT_EQ(select(FD_SETSIZE, &reads, &writes, nullptr, nullptr), 1);
  EXPECT_FALSE(FD_ISSET(pipe.reader.fd(), &reads));
  EXPECT_TRUE(FD_ISSET(pipe.writer.fd(), &writes));

  const int closed = FileDescriptor(dup(pipe.reader.fd())).fd();
  reads = setOf({pipe.reader.fd(), closed});
  EXPECT_EQ(resultOf(select(FD_SETSIZE, &reads, nullptr, nullptr, nullptr)), -EBADF);
  EXPECT_TRUE(FD_ISSET(pipe.reader.fd(), &reads));
}

TEST_P(Polls, AHangUpIsNoExceptionForSelect) {
  Pipe pipe;
  pipe.writer = {};
  fd_set exceptions = setOf({pipe.reader.fd()});
  timeval timeout{0, 3'000};
  EXPECT_EQ(select(FD_SETSIZE, nullptr, nullptr, &exceptions, &timeout), 0);
  EXPECT_EQ(timeout.tv_usec, 0);
}

}  // namespace
}  // namespace moonquake::lockstep
