#include "reports/triage/log_shape.h"

// Each shape is a namespace in the file of the same name. If two shapes accept a line, the earlier
// one gets it.
#define MOONQUAKE_SHAPES(X) \
  X(campaign_shape)         \
  X(gtest_shape)            \
  X(ctest_shape)            \
  X(pytest_shape)           \
  X(sanitizer_shape)        \
  X(leak_shape)             \
  X(ubsan_shape)            \
  X(valgrind_shape)         \
  X(signal_shape)           \
  X(harness_stack_shape)    \
  X(gdb_shape)              \
  X(infrastructure_shape)   \
  X(assertion_shape)        \
  X(exception_shape)        \
  X(linker_shape)           \
  X(compiler_shape)         \
  X(cmake_shape)            \
  X(exit_shape)

namespace moonquake::reports {

#define MOONQUAKE_DECLARE(name) \
  namespace name {              \
  LogShape shape();             \
  }
MOONQUAKE_SHAPES(MOONQUAKE_DECLARE)

const std::vector<LogShape>& logShapes() {
#define MOONQUAKE_CALL(name) name::shape(),
  static const std::vector<LogShape> kShapes = {MOONQUAKE_SHAPES(MOONQUAKE_CALL)};
  return kShapes;
}

}  // namespace moonquake::reports
