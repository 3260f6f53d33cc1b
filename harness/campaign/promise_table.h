// The promises that each foreign library kept and broke, over a campaign.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "reports/results/results.h"

namespace moonquake::cli {

class PromiseTable {
 public:
  void add(const reports::Run& run);
  /// Empty if no run had a library.
  std::string text() const;

 private:
  struct Row {
    std::string promise;
    std::string not_applicable;
    std::map<std::string, std::uint64_t> runs{};  ///< By outcome.
    std::string first_breach{};
  };

  std::map<std::string, std::vector<Row>> libraries_;
};

}  // namespace moonquake::cli
