#include "reports/text/formatting.h"

#include <gtest/gtest.h>

namespace moonquake::reports {
namespace {

TEST(ShellQuote, EscapesWhatJsonWouldNotKeep) {
  EXPECT_EQ(shellQuote("caf\xc3\xa9"), "'caf\xc3\xa9'");
  EXPECT_EQ(shellQuote("half\xed\xa0\x80"), R"($'half\355\240\200')");
  EXPECT_EQ(shellQuote("long\xc0\xaf"), R"($'long\300\257')");
}

}  // namespace
}  // namespace moonquake::reports
