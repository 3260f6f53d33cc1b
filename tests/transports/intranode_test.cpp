// Tests of which memory is exported to local peers, and to whom.
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "engine/platform/os/shared_file.h"
#include "engine/platform/os/unix_socket.h"
#include "engine/testing/files.h"
#include "engine/transports/intranode/target/fd_listener.h"
#include "engine/transports/intranode/target/shareable_memory.h"
#include "tests/support/engine_pair_fixture.h"

namespace moonquake::test {
namespace {

constexpr std::size_t kPageBytes = 4096;

class RegionExportTest : public testing::Test {
 protected:
  void allocate(std::size_t size) {
    memory = shareable.allocate(size, false);
    ASSERT_NE(memory, nullptr);
    bytes = static_cast<char*>(memory.get());
  }

  /// Removes the previous region, adds a new one, and returns whether that is exportable.
  bool addRegion(std::size_t offset, std::size_t length, Permission perm = kGlobalReadWrite) {
    shareable.removeRegion(region);
    shareable.addRegion(++region, addressOf(bytes + offset), length, perm);
    return shareable.exportable(region);
  }

  /// Returns the descriptor that is passed to a peer which cannot open the file itself, or -1.
  int exportFd(std::size_t offset, std::size_t length, Permission perm = kGlobalReadWrite) {
    addRegion(offset, length, perm);
    int fd = -1;
    const bool exported = shareable.exportRegion(region, false, range, fd).ok();
    EXPECT_EQ(exported, shareable.exportable(region) && !shareable.needsProc(region));
    return fd;
  }

  static std::string pathOf(int fd) { return "/proc/self/fd/" + std::to_string(fd); }

  intranode::ShareableMemory shareable;
  std::shared_ptr<void> memory;
  char* bytes = nullptr;
  std::uint64_t region = 0;
  intranode::SharedFileRange range;
};

TEST_F(RegionExportTest, OnlyWholePagesOfOneAllocationThatAreForPeers) {
  allocate(3 * kPageBytes + 10);
  EXPECT_FALSE(addRegion(1, kPageBytes));
  EXPECT_FALSE(addRegion(0, kPageBytes + 1));
  EXPECT_FALSE(addRegion(0, 4 * kPageBytes + 1));
  EXPECT_FALSE(addRegion(4 * kPageBytes, kPageBytes));
  EXPECT_FALSE(addRegion(0, kPageBytes, kLocalReadWrite));
  EXPECT_TRUE(addRegion(2 * kPageBytes, kPageBytes + 10));
}

TEST_F(RegionExportTest, NoDescriptorIsPassedForAPart) {
  const std::string all = pattern(4 * kPageBytes, 0);
  allocate(all.size());
  all.copy(bytes, all.size());
  EXPECT_EQ(exportFd(kPageBytes, 2 * kPageBytes), -1);

  int fd = 0;
  ASSERT_OK(shareable.exportRegion(region, true, range, fd));
  EXPECT_EQ(fd, -1);
  FileDescriptor file;
  os::MemoryMapping part;
  ASSERT_OK(os::openSharedFile(getpid(), range.file, false, file));
  ASSERT_OK(os::MemoryMapping::mapReceived(file, 2 * kPageBytes, false, part, range.offset));
  EXPECT_TRUE(std::string(&part.as<char>(), 2 * kPageBytes) ==
              all.substr(kPageBytes, 2 * kPageBytes));
}

TEST_F(RegionExportTest, PartsHoldNoDescriptors) {
  constexpr std::size_t kParts = 80;
  allocate(kParts * kPageBytes);
  const std::vector<int> descriptors = openDescriptors();
  for (std::size_t i = 0; i < kParts; ++i) {
    shareable.addRegion(++region, addressOf(bytes + i * kPageBytes), kPageBytes, kGlobalReadWrite);
    ASSERT_TRUE(shareable.exportable(region)) << i;
  }
  EXPECT_EQ(openDescriptors(), descriptors);
}

TEST_F(RegionExportTest, AWritableFileIsNotPassedForAReadOnlyRegistration) {
  allocate(kPageBytes);
  ASSERT_NE(exportFd(0, kPageBytes), -1);
  EXPECT_EQ(exportFd(0, kPageBytes, kGlobalReadOnly), -1);
  EXPECT_NE(exportFd(0, kPageBytes), -1);
}

TEST_F(RegionExportTest, AFileThatWasSealedReadOnlyIsNotExportedForWriting) {
  allocate(kPageBytes);
  ASSERT_NE(exportFd(0, kPageBytes, kGlobalReadOnly), -1);
  EXPECT_FALSE(addRegion(0, kPageBytes));
  EXPECT_NE(exportFd(0, kPageBytes, kGlobalReadOnly), -1);
}

TEST_F(RegionExportTest, NoImporterCanResizeOrSealTheFile) {
  allocate(kPageBytes);
  const int fd = exportFd(0, kPageBytes);
  ASSERT_EQ(pwrite(fd, "x", 1, 0), 1);
  EXPECT_EQ(bytes[0], 'x');
  EXPECT_NE(ftruncate(fd, 0), 0);
  EXPECT_NE(ftruncate(fd, 2 * kPageBytes), 0);
  EXPECT_NE(fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE), 0);
}

TEST_F(RegionExportTest, AReadOnlyFileCannotBeWrittenEvenIfItIsReopened) {
  allocate(kPageBytes);
  const int exported_fd = exportFd(0, kPageBytes, kGlobalReadOnly);
  bytes[0] = 'o';
  const FileDescriptor reopened(open(pathOf(exported_fd).c_str(), O_RDWR));
  for (const int fd : {exported_fd, reopened.fd()}) {
    EXPECT_EQ(pwrite(fd, "x", 1, 0), -1);
    EXPECT_EQ(mmap(nullptr, kPageBytes, PROT_WRITE, MAP_SHARED, fd, 0), MAP_FAILED);
    EXPECT_NE(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, kPageBytes), 0);
  }
  EXPECT_EQ(readAll(pathOf(exported_fd))[0], 'o');
}

TEST_F(RegionExportTest, AllocationsLeaveTheProgramMostOfItsDescriptors) {
  const ScopedResourceLimit limit(RLIMIT_NOFILE, 100);
  std::vector<std::shared_ptr<void>> blocks(30);
  for (std::shared_ptr<void>& block : blocks) block = shareable.allocate(1, false);
  EXPECT_EQ(std::ranges::count(blocks, nullptr), 5);
}

TEST(Borrowing, AnotherFileWithTheSameDescriptorNumberIsNotOpened) {
  FileDescriptor first;
  FileDescriptor second;
  ASSERT_OK(os::createSharedFile("first", kPageBytes, first));
  ASSERT_OK(os::createSharedFile("second", kPageBytes, second));
  const os::ProcFileReference reference = os::procReferenceTo(first.fd());
  ASSERT_EQ(dup2(second.fd(), first.fd()), first.fd());
  FileDescriptor opened;
  EXPECT_TRUE(failsWith(os::openSharedFile(getpid(), reference, true, opened), "is not"));
}

TEST(Borrowing, AFileThatIsShortOrCouldShrinkIsNotMapped) {
  os::MemoryMapping mapping;
  const FileDescriptor unsealed(memfd_create("unsealed", MFD_CLOEXEC));
  ASSERT_EQ(ftruncate(unsealed.fd(), kPageBytes), 0);
  EXPECT_TRUE(
      failsWith(os::MemoryMapping::mapReceived(unsealed, kPageBytes, true, mapping), "shrink"));
  FileDescriptor sealed;
  ASSERT_OK(os::createSharedFile("sealed", kPageBytes, sealed));
  EXPECT_TRUE(
      failsWith(os::MemoryMapping::mapReceived(sealed, kPageBytes + 1, true, mapping), "short"));
  EXPECT_TRUE(
      failsWith(os::MemoryMapping::mapReceived(sealed, 1, true, mapping, kPageBytes), "short"));
  EXPECT_OK(os::MemoryMapping::mapReceived(sealed, kPageBytes, true, mapping));
}

TEST(FdListener, OnlyTheRightTicketIsAcceptedAndPendingConnectionsAreBounded) {
  const std::shared_ptr<Env> env = Env::system();
  const std::unique_ptr<Executor> executor = env->makeExecutor("idle");
  intranode::FdListener listener(*env, *executor, std::chrono::hours(1));
  ASSERT_OK(listener.open());

  const intranode::AttachTicket wrong{1};
  const intranode::AttachTicket right{2};
  const auto connect = [&listener](std::span<const std::uint8_t> hello) {
    os::Socket socket;
    EXPECT_OK(os::connectUnix(listener.address().name, std::as_bytes(hello), socket));
    return socket;
  };
  std::vector<os::Socket> others(140);
  for (os::Socket& other : others) other = connect(wrong);
  const os::Socket truncated = connect(std::span(right).first(15));
  EXPECT_FALSE(listener.take(right));
  EXPECT_TRUE(os::peerClosed(others.front()));

  const os::Socket client = connect(right);
  listener.acceptPending();
  const os::Socket taken = listener.take(right);
  ASSERT_OK(os::sendDescriptor(taken.fd(), STDERR_FILENO));
  FileDescriptor received;
  EXPECT_OK(os::receiveDescriptor(client.fd(), received));
  EXPECT_FALSE(os::receiveDescriptor(truncated.fd(), received).ok());
  EXPECT_FALSE(listener.take(right));
}

TEST(PassedDescriptors, OneThatNobodyClaimedIsNotTakenForTheNext) {
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends.data()), 0);
  const FileDescriptor out(ends[0]);
  const FileDescriptor in(ends[1]);
  for (const int tag : {1, 2, 3}) {
    FileDescriptor file;
    ASSERT_OK(os::createSharedFile("sized by its tag", tag * 4096, file));
    ASSERT_OK(os::sendDescriptor(out.fd(), file.fd(), tag));
  }
  FileDescriptor received;
  ASSERT_OK(os::receiveDescriptor(in.fd(), received, 2));
  EXPECT_EQ(lseek(received.fd(), 0, SEEK_END), 2 * 4096);
  EXPECT_FALSE(os::receiveDescriptor(in.fd(), received, 4).ok());
}

}  // namespace
}  // namespace moonquake::test
