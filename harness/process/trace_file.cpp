#include "harness/process/trace_file.h"

#include <filesystem>
#include <fstream>
#include <iomanip>
#include <stdexcept>
#include <string_view>

namespace moonquake::harness {
namespace {

/// An event trace has timestamps such as "0.003080000".
bool isTraceTimestamp(std::string_view word) {
  constexpr std::size_t kDecimals = 9;
  return word.find_first_not_of("0123456789.") == std::string_view::npos &&
         word.size() > kDecimals && word[word.size() - kDecimals - 1] == '.';
}

bool holdsOtherThanTrace(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  std::string first_word;
  std::ifstream(path) >> std::setw(32) >> first_word;
  return !first_word.empty() && !isTraceTimestamp(first_word);
}

}  // namespace

FileDescriptor createTraceFile(const std::string& path, const std::string& advice) {
  if (holdsOtherThanTrace(path)) {
    throw std::runtime_error("--trace would write over " + path +
                             ", which is not a trace of events; " + advice);
  }
  return createFile(path);
}

}  // namespace moonquake::harness
