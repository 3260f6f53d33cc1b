// A command that ends with kExitBadInput has not judged what it was asked to. The results.json of
// an earlier one must not be taken for its own.
#pragma once

#include <sys/stat.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace moonquake::cli {

class EarlierResults {
 public:
  /// Notes the files that the command line would replace. It need not be a valid one, and `words`
  /// leaves out the program's name.
  explicit EarlierResults(std::span<const std::string_view> words);

  /// Replaces each with the results of a campaign that was cut short before its first run. It
  /// spares a file that holds no results, that has been written since, or that a running campaign
  /// is keeping up. It reports what it cannot do, and throws nothing.
  void withdraw() const;

 private:
  struct File {
    std::string folder;
    struct stat status{};
  };

  void withdraw(const File& file) const;

  std::vector<File> files_;
  bool of_report_ = false;
};

}  // namespace moonquake::cli
