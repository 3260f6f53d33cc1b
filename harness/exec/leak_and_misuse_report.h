// What the command's processes leaked and misused.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "harness/exec/supervised_processes.h"

namespace moonquake::exec {

class Findings {
 public:
  void count(const Guest& guest, const preload::Counted& counted);
  void misuse(const Guest& guest, const std::string& what);

  /// What a process that still runs holds is no leak.
  std::vector<std::string> lines(Guests& guests) const;

 private:
  struct Holder {
    std::string name;
    std::map<VerbsObject, std::size_t> objects;
  };

  std::map<std::uint64_t, Holder> holders_;  ///< By guest; only those that hold something.
  std::vector<std::pair<std::string, std::uint64_t>> misuses_;
  std::uint64_t other_misuses_ = 0;
};

/// "ib_write_bw[4711]".
std::string nameOf(const Guest& guest);

}  // namespace moonquake::exec
