// Pipes, and the copying, passing and closing of descriptors.
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <vector>

#include "harness/lockstep/tests/descriptors.h"

namespace moonquake::lockstep {
namespace {

MOONQUAKE_ON_BOTH_KERNELS(Pipes);

TEST_P(Pipes, CarryAChildsBytesAndEndWhenItExits) {
  Pipe pipe;
  const pid_t child = startChild([&] { EXPECT_EQ(writeText(pipe.writer, "abc"), 3); });
  pipe.writer = {};
  EXPECT_EQ(readText(pipe.reader), "abc");
  EXPECT_EQ(readText(pipe.reader), "");
  EXPECT_EQ(waitStatusOf(child), 0);
}

TEST_P(Pipes, EachEndWorksOneWay) {
  const Pipe pipe(O_NONBLOCK);
  EXPECT_EQ(writeText(pipe.reader, "a"), -EBADF);
  EXPECT_EQ(readText(pipe.writer), "EBADF");
  EXPECT_EQ(readText(pipe.reader), "EAGAIN");
  EXPECT_EQ(fcntl(pipe.reader.fd(), F_GETFL), O_RDONLY | O_NONBLOCK);
  EXPECT_EQ(fcntl(pipe.writer.fd(), F_GETFL), O_WRONLY | O_NONBLOCK);
  EXPECT_EQ(resultOf(lseek(pipe.reader.fd(), 0, SEEK_SET)), -ESPIPE);
  EXPECT_EQ(resultOf(send(pipe.writer.fd(), "a", 1, 0)), -ENOTSOCK);
  struct stat status{};
  EXPECT_EQ(fstat(pipe.reader.fd(), &status), 0);
  EXPECT_TRUE(S_ISFIFO(status.st_mode));
}

TEST_P(Pipes, HoldTheirCapacityAndSplitNoSmallWrite) {
  const Pipe pipe(O_NONBLOCK);
  const int capacity = fcntl(pipe.writer.fd(), F_GETPIPE_SZ);
  EXPECT_EQ(writeText(pipe.writer, std::string(capacity - 10, 'x')), capacity - 10);
  EXPECT_EQ(writeText(pipe.writer, std::string(11, 'y')), -EAGAIN);
  EXPECT_EQ(pendingEventsOf(pipe.writer), 0);
  int queued = 0;
  EXPECT_EQ(ioctl(pipe.reader.fd(), FIONREAD, &queued), 0);
  EXPECT_EQ(queued, capacity - 10);
  EXPECT_EQ(readText(pipe.reader, PIPE_BUF).size(), PIPE_BUF);
  EXPECT_EQ(pendingEventsOf(pipe.writer), POLLOUT);
}

TEST_P(Pipes, ABlockedWriterGoesOnOnceThereIsRoom) {
  const Pipe pipe;
  const int capacity = fcntl(pipe.writer.fd(), F_GETPIPE_SZ);
  EXPECT_EQ(writeText(pipe.writer, std::string(capacity, 'x')), capacity);
  const auto reader = afterAPause([&] { readText(pipe.reader, PIPE_BUF); });
  EXPECT_EQ(writeText(pipe.writer, "y"), 1);
}

TEST_P(Pipes, ALargeWriteArrivesWholeAndInOrder) {
  Pipe pipe;
  std::string sent(1 << 20, '\0');
  for (std::size_t i = 0; i < sent.size(); i += 97) sent[i] = static_cast<char>(i);
  const std::jthread writer([&] {
    EXPECT_EQ(writeText(pipe.writer, sent), std::ssize(sent));
    pipe.writer = {};
  });
  std::string received;
  for (std::string part; !(part = readText(pipe.reader, 50'000)).empty();) received += part;
  EXPECT_TRUE(received == sent);
}

TEST_P(Pipes, ReportTheClosingOfTheOtherEnd) {
  Pipe pipe;
  writeText(pipe.writer, "a");
  pipe.writer = {};
  EXPECT_EQ(pendingEventsOf(pipe.reader), POLLIN | POLLHUP);
  readText(pipe.reader);
  EXPECT_EQ(pendingEventsOf(pipe.reader), POLLHUP);

  Pipe unread;
  unread.reader = {};
  EXPECT_EQ(pendingEventsOf(unread.writer), POLLOUT | POLLERR);
  const auto write_with = [&](sighandler_t handler) {
    return waitStatusOf(startChild([&] {
      signal(SIGPIPE, handler);
      EXPECT_EQ(writeText(unread.writer, "a"), -EPIPE);
    }));
  };
  EXPECT_EQ(write_with(SIG_DFL), SIGPIPE);
  EXPECT_EQ(write_with(SIG_IGN), 0);
}

TEST_P(Pipes, ABadBufferIsAnErrorThatLosesNothing) {
  const Pipe pipe;
  void* page = mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  writeText(pipe.writer, "a");
  EXPECT_EQ(resultOf(syscall(SYS_write, pipe.writer.fd(), page, 1)), -EFAULT);
  EXPECT_EQ(resultOf(syscall(SYS_read, pipe.reader.fd(), page, 1)), -EFAULT);
  EXPECT_EQ(readText(pipe.reader), "a");
  munmap(page, 4096);
}

MOONQUAKE_ON_BOTH_KERNELS(Descriptors);

TEST_P(Descriptors, CopiesShareStatusFlagsAndKeepTheFileOpen) {
  Pipe pipe(O_CLOEXEC);
  FileDescriptor copy(dup(pipe.writer.fd()));
  fcntl(copy.fd(), F_SETFL, O_NONBLOCK);
  EXPECT_NE(fcntl(pipe.writer.fd(), F_GETFL) & O_NONBLOCK, 0);
  EXPECT_EQ(fcntl(pipe.writer.fd(), F_GETFD), FD_CLOEXEC);
  EXPECT_EQ(fcntl(copy.fd(), F_GETFD), 0);
  EXPECT_EQ(dup2(copy.fd(), copy.fd()), copy.fd());
  pipe.writer = {};
  EXPECT_EQ(pendingEventsOf(pipe.reader), 0);
  copy = {};
  EXPECT_EQ(pendingEventsOf(pipe.reader), POLLHUP);
}

TEST_P(Descriptors, ReplacingOneClosesItsFile) {
  const Pipe pipe;
  const FileDescriptor null(open("/dev/null", O_WRONLY));
  EXPECT_EQ(dup2(null.fd(), pipe.writer.fd()), pipe.writer.fd());
  EXPECT_EQ(writeText(pipe.writer, "a"), 1);
  EXPECT_EQ(readText(pipe.reader), "");
}

TEST_P(Descriptors, CloseRangeClosesOnlyTheCallers) {
  const Pipe pipe;
  EXPECT_EQ(waitStatusOf(startChild([&] {
              EXPECT_EQ(close_range(pipe.writer.fd(), UINT_MAX, 0), 0);
              EXPECT_EQ(writeText(pipe.writer, "a"), -EBADF);
            })),
            0);
  EXPECT_EQ(writeText(pipe.writer, "b"), 1);
  EXPECT_EQ(readText(pipe.reader), "b");
}

struct RightsChannel {
  RightsChannel() {
    std::array ends{-1, -1};
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data());
    sender = FileDescriptor(ends[0]);
    receiver = FileDescriptor(ends[1]);
  }

  void send(const std::vector<int>& fds) const {
    std::vector<char> control(CMSG_SPACE(fds.size() * sizeof(int)));
    iovec part{const_cast<char*>("x"), 1};
    const msghdr message{nullptr, 0, &part, 1, control.data(), control.size()};
    *CMSG_FIRSTHDR(&message) = {CMSG_LEN(fds.size() * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    std::ranges::copy(fds, reinterpret_cast<int*>(CMSG_DATA(CMSG_FIRSTHDR(&message))));
    EXPECT_EQ(sendmsg(sender.fd(), &message, 0), 1);
  }

  std::vector<FileDescriptor> receive(std::size_t room) {
    std::vector<char> control(CMSG_LEN(room * sizeof(int)));
    char byte = 0;
    iovec part{&byte, 1};
    msghdr message{nullptr, 0, &part, 1, control.data(), control.size()};
    EXPECT_EQ(recvmsg(receiver.fd(), &message, MSG_CMSG_CLOEXEC), 1);
    truncated = (message.msg_flags & MSG_CTRUNC) != 0;
    std::vector<FileDescriptor> files;
    const cmsghdr* header = CMSG_FIRSTHDR(&message);
    while (header != nullptr && CMSG_LEN(files.size() * sizeof(int)) < header->cmsg_len)
      files.emplace_back(reinterpret_cast<const int*>(CMSG_DATA(header))[files.size()]);
    return files;
  }

  FileDescriptor sender;
  FileDescriptor receiver;
  bool truncated = false;
};

TEST_P(Descriptors, PipesAndRealFilesOutliveTheProcessThatPassedThem) {
  RightsChannel channel;
  EXPECT_EQ(waitStatusOf(startChild([&] {
              const Pipe pipe;
              const FileDescriptor file(memfd_create("passed", 0));
              writeText(pipe.writer, "pipe");
              EXPECT_EQ(pwrite(file.fd(), "file", 4, 0), 4);
              channel.send({file.fd(), pipe.reader.fd()});
            })),
            0);
  const auto files = channel.receive(2);
  ASSERT_EQ(files.size(), 2);
  EXPECT_FALSE(channel.truncated);
  EXPECT_EQ(readText(files[0]), "file");
  EXPECT_EQ(readText(files[1]), "pipe");
  for (const FileDescriptor& file : files) EXPECT_EQ(fcntl(file.fd(), F_GETFD), FD_CLOEXEC);
}

TEST_P(Descriptors, ThoseThatAreNotReceivedAreClosed) {
  RightsChannel channel;
  std::array<Pipe, 3> pipes{Pipe(), Pipe(), Pipe()};
  channel.send({pipes[0].writer.fd(), pipes[1].writer.fd()});
  channel.send({pipes[2].writer.fd()});
  for (Pipe& pipe : pipes) pipe.writer = {};
  const auto files = channel.receive(1);
  EXPECT_TRUE(channel.truncated);
  EXPECT_EQ(pendingEventsOf(pipes[0].reader), 0);
  EXPECT_EQ(pendingEventsOf(pipes[1].reader), POLLHUP);
  EXPECT_EQ(pendingEventsOf(pipes[2].reader), 0);
  channel.receiver = {};
  EXPECT_EQ(readText(pipes[2].reader), "");
}

}  // namespace
}  // namespace moonquake::lockstep
