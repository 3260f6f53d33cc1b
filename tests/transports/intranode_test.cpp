// What is lent, and to whom.
#include <sys/mman.h>

#include "engine/platform/os/shared_file.h"
#include "engine/platform/os/unix_socket.h"
#include "engine/testing/files.h"
#include "engine/transports/intranode/target/fd_listener.h"
#include "engine/transports/intranode/target/shareable_memory.h"
#include "tests/support/engine_pair_fixture.h"

namespace moonquake::test {
namespace {

constexpr std::size_t kPageBytes = 4096;

class Lending : public testing::Test {
 protected:
  void allocate(std::size_t size) {
    memory = backings.allocate(size);
    ASSERT_NE(memory, nullptr);
    bytes = static_cast<char*>(memory.get());
  }

  /// Ends the last registration, and makes another.
  bool claim(std::size_t offset, std::size_t length, Permission perm = kGlobalReadWrite) {
    backings.release(region);
    backings.claim(++region, addressOf(bytes + offset), length, perm);
    return backings.claimed(region);
  }

  /// The descriptor that is passed to a peer which cannot open the file itself, or -1.
  int lend(std::size_t offset, std::size_t length, Permission perm = kGlobalReadWrite) {
    claim(offset, length, perm);
    int fd = -1;
    const bool lent = backings.lend(region, false, range, fd).ok();
    EXPECT_EQ(lent, backings.claimed(region) && !backings.needsProc(region));
    return fd;
  }

  static std::string pathOf(int fd) { return "/proc/self/fd/" + std::to_string(fd); }

  nearby::Backings backings;
  std::shared_ptr<void> memory;
  char* bytes = nullptr;
  std::uint64_t region = 0;
  nearby::FileRange range;
};

TEST_F(Lending, OnlyWholePagesOfOneAllocationThatAreForPeers) {
  allocate(3 * kPageBytes + 10);
  EXPECT_FALSE(claim(1, kPageBytes));
  EXPECT_FALSE(claim(0, kPageBytes + 1));
  EXPECT_FALSE(claim(0, 4 * kPageBytes + 1));
  EXPECT_FALSE(claim(4 * kPageBytes, kPageBytes));
  EXPECT_FALSE(claim(0, kPageBytes, kLocalReadWrite));
  EXPECT_TRUE(claim(2 * kPageBytes, kPageBytes + 10));
}

TEST_F(Lending, NoDescriptorIsPassedForAPart) {
  const std::string all = pattern(4 * kPageBytes, 0);
  allocate(all.size());
  all.copy(bytes, all.size());
  EXPECT_EQ(lend(kPageBytes, 2 * kPageBytes), -1);

  int fd = 0;
  ASSERT_OK(backings.lend(region, true, range, fd));
  EXPECT_EQ(fd, -1);
  os::Descriptor file;
  os::Mapping part;
  ASSERT_OK(os::openSharedFile(getpid(), range.file, false, file));
  ASSERT_OK(os::Mapping::ofReceived(file, 2 * kPageBytes, false, part, range.offset));
  EXPECT_TRUE(std::string(&part.as<char>(), 2 * kPageBytes) ==
              all.substr(kPageBytes, 2 * kPageBytes));
}

TEST_F(Lending, PartsHoldNoDescriptors) {
  constexpr std::size_t kParts = 80;
  allocate(kParts * kPageBytes);
  const std::vector<int> descriptors = openDescriptors();
  for (std::size_t i = 0; i < kParts; ++i) {
    backings.claim(++region, addressOf(bytes + i * kPageBytes), kPageBytes, kGlobalReadWrite);
    ASSERT_TRUE(backings.claimed(region)) << i;
  }
  EXPECT_EQ(openDescriptors(), descriptors);
}

TEST_F(Lending, AWritableFileIsNotPassedForAReadOnlyRegistration) {
  allocate(kPageBytes);
  ASSERT_NE(lend(0, kPageBytes), -1);
  EXPECT_EQ(lend(0, kPageBytes, kGlobalReadOnly), -1);
  EXPECT_NE(lend(0, kPageBytes), -1);
}

TEST_F(Lending, AFileThatWasSealedReadOnlyIsNotLentForWriting) {
  allocate(kPageBytes);
  ASSERT_NE(lend(0, kPageBytes, kGlobalReadOnly), -1);
  EXPECT_FALSE(claim(0, kPageBytes));
  EXPECT_NE(lend(0, kPageBytes, kGlobalReadOnly), -1);
}

TEST_F(Lending, NoBorrowerCanResizeOrSealTheFile) {
  allocate(kPageBytes);
  const int fd = lend(0, kPageBytes);
  ASSERT_EQ(pwrite(fd, "x", 1, 0), 1);
  EXPECT_EQ(bytes[0], 'x');
  EXPECT_NE(ftruncate(fd, 0), 0);
  EXPECT_NE(ftruncate(fd, 2 * kPageBytes), 0);
  EXPECT_NE(fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE), 0);
}

TEST_F(Lending, AReadOnlyFileCannotBeWrittenEvenIfItIsReopened) {
  allocate(kPageBytes);
  const int lent = lend(0, kPageBytes, kGlobalReadOnly);
  bytes[0] = 'o';
  const os::Descriptor reopened(open(pathOf(lent).c_str(), O_RDWR));
  for (const int fd : {lent, reopened.fd()}) {
    EXPECT_EQ(pwrite(fd, "x", 1, 0), -1);
    EXPECT_EQ(mmap(nullptr, kPageBytes, PROT_WRITE, MAP_SHARED, fd, 0), MAP_FAILED);
    EXPECT_NE(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, kPageBytes), 0);
  }
  EXPECT_EQ(readAll(pathOf(lent))[0], 'o');
}

TEST_F(Lending, AllocationsLeaveTheProgramMostOfItsDescriptors) {
  const Limit limit(RLIMIT_NOFILE, 100);
  std::vector<std::shared_ptr<void>> blocks(30);
  for (std::shared_ptr<void>& block : blocks) block = backings.allocate(1);
  EXPECT_EQ(std::ranges::count(blocks, nullptr), 5);
}

TEST(Borrowing, AnotherFileWithTheSameDescriptorNumberIsNotOpened) {
  os::Descriptor first;
  os::Descriptor second;
  ASSERT_OK(os::createSharedFile("first", kPageBytes, first));
  ASSERT_OK(os::createSharedFile("second", kPageBytes, second));
  const os::FileReference reference = os::referTo(first.fd());
  ASSERT_EQ(dup2(second.fd(), first.fd()), first.fd());
  os::Descriptor opened;
  EXPECT_TRUE(failsWith(os::openSharedFile(getpid(), reference, true, opened), "is not"));
}

TEST(Borrowing, AFileThatIsShortOrCouldShrinkIsNotMapped) {
  os::Mapping mapping;
  const os::Descriptor unsealed(memfd_create("unsealed", MFD_CLOEXEC));
  ASSERT_EQ(ftruncate(unsealed.fd(), kPageBytes), 0);
  EXPECT_TRUE(failsWith(os::Mapping::ofReceived(unsealed, kPageBytes, true, mapping), "shrink"));
  os::Descriptor sealed;
  ASSERT_OK(os::createSharedFile("sealed", kPageBytes, sealed));
  EXPECT_TRUE(failsWith(os::Mapping::ofReceived(sealed, kPageBytes + 1, true, mapping), "short"));
  EXPECT_TRUE(failsWith(os::Mapping::ofReceived(sealed, 1, true, mapping, kPageBytes), "short"));
  EXPECT_OK(os::Mapping::ofReceived(sealed, kPageBytes, true, mapping));
}

TEST(Calling, OnlyTheCallerWithTheTicketIsLetInAndACrowdIsBounded) {
  const std::shared_ptr<Env> env = Env::system();
  const std::unique_ptr<Executor> executor = env->makeExecutor("idle");
  nearby::Door door(*env, *executor, std::chrono::hours(1));
  ASSERT_OK(door.open());

  const nearby::Ticket wrong{1};
  const nearby::Ticket right{2};
  const auto call = [&door](std::span<const std::uint8_t> greeting) {
    os::Socket socket;
    EXPECT_OK(os::connectLocally(door.address().name, std::as_bytes(greeting), socket));
    return socket;
  };
  std::vector<os::Socket> crowd(140);
  for (os::Socket& stranger : crowd) stranger = call(wrong);
  const os::Socket mumbler = call(std::span(right).first(15));
  EXPECT_FALSE(door.take(right));
  EXPECT_TRUE(os::otherEndClosed(crowd.front()));

  const os::Socket guest = call(right);
  door.gather();
  const os::Socket taken = door.take(right);
  ASSERT_OK(os::sendDescriptor(taken, STDERR_FILENO));
  os::Descriptor received;
  EXPECT_OK(os::receiveDescriptor(guest, received));
  EXPECT_FALSE(os::receiveDescriptor(mumbler, received).ok());
  EXPECT_FALSE(door.take(right));
}

}  // namespace
}  // namespace moonquake::test
