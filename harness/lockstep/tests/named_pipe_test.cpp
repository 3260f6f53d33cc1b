#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <array>
#include <cstdlib>
#include <filesystem>

#include "engine/util/file_descriptor.h"
#include "harness/lockstep/tests/both_kernels.h"

namespace moonquake::lockstep {
namespace {

MOONQUAKE_ON_BOTH_KERNELS(NamedPipes);

struct TemporaryFifo {
  TemporaryFifo() { EXPECT_EQ(mkfifo(path.c_str(), 0600), 0); }
  ~TemporaryFifo() { unlink(path.c_str()); }

  FileDescriptor open(int flags) const { return FileDescriptor(::open(path.c_str(), flags)); }

  std::string path =
      std::filesystem::temp_directory_path() / ("moonquake-fifo-" + std::to_string(getpid()));
};

std::string readSomeFrom(const FileDescriptor& fd) {
  std::array<char, 16> bytes{};
  return {bytes.data(),
          static_cast<std::size_t>(std::max(read(fd.fd(), bytes.data(), bytes.size()), 0L))};
}

TEST_P(NamedPipes, OpeningWaitsForTheOtherEnd) {
  const TemporaryFifo fifo;
  for (const bool writer_is_late : {false, true}) {
    const pid_t writer = startChild([&] {
      if (writer_is_late) usleep(5000);
      EXPECT_EQ(write(fifo.open(O_WRONLY).fd(), "hello", 5), 5);
    });
    if (!writer_is_late) usleep(5000);
    const FileDescriptor reader = fifo.open(O_RDONLY);
    EXPECT_EQ(readSomeFrom(reader), "hello");
    EXPECT_EQ(readSomeFrom(reader), "");
    EXPECT_EQ(waitStatusOf(writer), 0);
  }
}

TEST_P(NamedPipes, AReaderOutlastsItsWritersAndHangsUpOnlyAfterOne) {
  const TemporaryFifo fifo;
  EXPECT_EQ(resultOf(fifo.open(O_WRONLY | O_NONBLOCK).fd()), -ENXIO);
  const FileDescriptor reader = fifo.open(O_RDONLY | O_NONBLOCK);
  pollfd entry{reader.fd(), POLLIN};
  EXPECT_EQ(poll(&entry, 1, 0), 0);
  for (const char* word : {"one", "two"}) {
    EXPECT_EQ(write(fifo.open(O_WRONLY).fd(), word, 3), 3);
    EXPECT_EQ(readSomeFrom(reader), word);
  }
  EXPECT_EQ(poll(&entry, 1, 0), 1);
  EXPECT_EQ(entry.revents, POLLHUP);
}

}  // namespace
}  // namespace moonquake::lockstep
