#include <fcntl.h>

#include <array>

#include "engine/util/file_descriptor.h"
#include "harness/lockstep/tests/both_kernels.h"

namespace moonquake::lockstep {
namespace {

MOONQUAKE_ON_BOTH_KERNELS(Pipes);

TEST_P(Pipes, CarryAChildsBytesAndEndWhenItExits) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const FileDescriptor in(ends[0]);
  const pid_t child = startChild([&] { EXPECT_EQ(write(ends[1], "abc", 3), 3); });
  close(ends[1]);
  std::array<char, 8> bytes{};
  EXPECT_EQ(read(in.fd(), bytes.data(), bytes.size()), 3);
  EXPECT_STREQ(bytes.data(), "abc");
  EXPECT_EQ(read(in.fd(), bytes.data(), bytes.size()), 0);
  EXPECT_EQ(waitStatusOf(child), 0);
}

}  // namespace
}  // namespace moonquake::lockstep
