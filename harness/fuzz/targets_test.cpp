// A fuzz target aborts when it finds a bug, which fails the test.
#include "harness/fuzz/targets.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <random>

#include "engine/testing/files.h"

namespace moonquake::fuzz {
namespace {

TEST(Fuzz, PastFindingsStayFixed) {
  int replayed = 0;
  for (const auto& folder : std::filesystem::directory_iterator(FINDINGS)) {
    const auto target =
        std::ranges::find(targets(), folder.path().filename().string(), &FuzzTarget::name);
    ASSERT_NE(target, targets().end()) << folder;
    for (const auto& finding : std::filesystem::directory_iterator(folder)) {
      std::printf("%s\n", finding.path().c_str());
      std::fflush(stdout);
      target->run(test::readAll(finding.path()));
      ++replayed;
    }
  }
  EXPECT_GT(replayed, 0);
}

TEST(Fuzz, EachTargetAcceptsRandomBytes) {
  std::mt19937 random(1);
  for (const FuzzTarget& target : targets()) {
    for (std::size_t size = 0; size < 200; size += 5) {
      std::string input(size, '\0');
      std::ranges::generate(input, [&random] { return static_cast<char>(random()); });
      EXPECT_NO_THROW(target.run(input)) << target.name << ", " << size << " bytes";
    }
  }
}

}  // namespace
}  // namespace moonquake::fuzz
