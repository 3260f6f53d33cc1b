// What is lent, to whom, and what is left of it when it is taken back.
#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "engine/lending/backings.h"
#include "engine/lending/door.h"
#include "engine/system/local_socket.h"
#include "engine/system/shared_file.h"
#include "engine/testing/files.h"
#include "engine/testing/peers_fixture.h"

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

  /// -1 if it cannot be lent.
  int lend(std::size_t offset, std::size_t length, Permission perm = kGlobalReadWrite) {
    backings.claim(++region, addressOf(bytes + offset), length, perm);
    int fd = -1;
    return backings.lend(region, fd).ok() ? fd : -1;
  }

  static std::string pathOf(int fd) { return "/proc/self/fd/" + std::to_string(fd); }

  nearby::Backings backings;
  std::shared_ptr<void> memory;
  char* bytes = nullptr;
  std::uint64_t region = 0;
};

TEST_F(Lending, OnlyWholePagesOfOneAllocationThatAreForPeers) {
  allocate(3 * kPageBytes + 10);
  EXPECT_EQ(lend(1, kPageBytes), -1);
  EXPECT_EQ(lend(0, kPageBytes + 1), -1);
  EXPECT_EQ(lend(0, 4 * kPageBytes + 1), -1);
  EXPECT_EQ(lend(4 * kPageBytes, kPageBytes), -1);
  EXPECT_EQ(lend(0, kPageBytes, kLocalReadWrite), -1);
  EXPECT_NE(lend(2 * kPageBytes, kPageBytes + 10), -1);
}

TEST_F(Lending, APartComesWithoutItsNeighboursAndNoByteIsLost) {
  const std::string all = pattern(4 * kPageBytes, 0);
  allocate(all.size());
  all.copy(bytes, all.size());
  EXPECT_TRUE(readAll(pathOf(lend(kPageBytes, 2 * kPageBytes))) ==
              all.substr(kPageBytes, 2 * kPageBytes));
  ASSERT_OK(backings.reclaim(region));
  EXPECT_TRUE(readAll(pathOf(lend(0, all.size()))) == all);
  ASSERT_OK(backings.reclaimAll());
  EXPECT_TRUE(std::string(bytes, all.size()) == all);
}

TEST_F(Lending, APartHoldsNothingOnceItIsTakenBack) {
  constexpr std::size_t kParts = 80;
  const Limit limit(RLIMIT_NOFILE, 100);
  allocate(kParts * kPageBytes);
  const std::vector<int> descriptors = openDescriptors();
  std::string expected(kParts * kPageBytes, 0);
  for (std::size_t i = 0; i < kParts; ++i) {
    const std::size_t at = i * 7 % kParts * kPageBytes;
    bytes[at] = expected[at] = 'b';
    backings.claim(++region, addressOf(bytes + at), kPageBytes, kGlobalReadWrite);
    ASSERT_TRUE(backings.claimed(region)) << i;
    bytes[at + 1] = expected[at + 1] = 'd';
    int fd = -1;
    const os::Descriptor borrowed(i % 2 == 0 && backings.lend(region, fd).ok() ? dup(fd) : -1);
    ASSERT_OK(backings.reclaim(region));
    EXPECT_EQ(pwrite(borrowed.fd(), "x", 1, 0), i % 2 == 0 ? 1 : -1);
  }
  EXPECT_EQ(openDescriptors(), descriptors);
  EXPECT_EQ(mappingsWith("memfd:moonquake").size(), 1);
  EXPECT_TRUE(std::string(bytes, expected.size()) == expected);
  EXPECT_TRUE(readAll(pathOf(lend(0, expected.size()))) == expected);
}

TEST_F(Lending, ALargeAllocationIsTakenBackWithoutBeingFilled) {
  constexpr std::size_t kLarge = 200 << 20;
  allocate(kLarge);
  const std::array<std::size_t, 4> marks = {0, (64 << 20) - 1, 64 << 20, kLarge - 1};
  for (const std::size_t at : marks) bytes[at] = 'x';
  const os::Descriptor old(dup(lend(0, kLarge)));
  ASSERT_OK(backings.reclaim(region));
  for (const std::size_t at : marks) EXPECT_EQ(bytes[at], 'x') << at;

  struct stat facts{};
  ASSERT_EQ(fstat(lend(0, kLarge), &facts), 0);
  EXPECT_LE(facts.st_blocks * 512, 8 << 20);  // Four pages, which may be huge ones.
  ASSERT_EQ(fstat(old.fd(), &facts), 0);
  EXPECT_EQ(facts.st_blocks, 0);
}

TEST_F(Lending, MemoryThatIsTakenBackStillPrefersItsNode) {
  allocate(kPageBytes);
  const std::uint64_t first_node = 1;
  if (syscall(SYS_mbind, bytes, kPageBytes, long{MPOL_PREFERRED}, &first_node, 64L, 0L) != 0) {
    GTEST_SKIP() << "memory cannot be bound to a NUMA node here";
  }
  ASSERT_NE(lend(0, kPageBytes), -1);
  ASSERT_OK(backings.reclaim(region));
  int mode = MPOL_DEFAULT;
  ASSERT_EQ(syscall(SYS_get_mempolicy, &mode, nullptr, 0L, bytes, long{MPOL_F_ADDR}), 0);
  EXPECT_EQ(mode, MPOL_PREFERRED);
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

TEST_F(Lending, MemoryIsTakenBackWhenNoNewFileCanBeHad) {
  allocate(kPageBytes);
  bytes[0] = 'o';
  const os::Descriptor borrowed(dup(lend(0, kPageBytes)));
  std::optional<Limit> limit(std::in_place, RLIMIT_FSIZE, 0);
  const Status reclaimed = backings.reclaim(region);
  const bool allocated = backings.allocate(1) != nullptr;
  limit.reset();

  EXPECT_OK(reclaimed);
  EXPECT_FALSE(allocated);
  ASSERT_EQ(pwrite(borrowed.fd(), "x", 1, 0), 1);
  EXPECT_EQ(bytes[0], 'o');
  EXPECT_EQ(readAll(pathOf(lend(0, kPageBytes)))[0], 'o');
}

TEST(Borrowing, AFileThatIsShortOrCouldShrinkIsNotMapped) {
  os::Mapping mapping;
  const os::Descriptor unsealed(memfd_create("unsealed", MFD_CLOEXEC));
  ASSERT_EQ(ftruncate(unsealed.fd(), kPageBytes), 0);
  EXPECT_TRUE(failsWith(os::Mapping::ofReceived(unsealed, kPageBytes, true, mapping), "shrink"));
  os::Descriptor sealed;
  ASSERT_OK(os::createSharedFile("sealed", kPageBytes, sealed));
  EXPECT_TRUE(failsWith(os::Mapping::ofReceived(sealed, kPageBytes + 1, true, mapping), "short"));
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
