#include "reports/text/formatting.h"

#include <gtest/gtest.h>

namespace moonquake::reports {
namespace {

TEST(ShellWord, EscapesWhatJsonWouldNotKeep) {
  EXPECT_EQ(shellWord("caf\xc3\xa9"), "'caf\xc3\xa9'");
  EXPECT_EQ(shellWord("half\xed\xa0\x80"), R"($'half\355\240\200')");
  EXPECT_EQ(shellWord("long\xc0\xaf"), R"($'long\300\257')");
}

}  // namespace
}  // namespace moonquake::reports
