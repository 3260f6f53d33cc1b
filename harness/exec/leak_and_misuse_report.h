// Collects the verbs objects that the command's processes leaked, and their misuses of verbs.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "faultproxy/soft_rdma/ibverbs_shim/ibverbs_shim.h"
#include "harness/exec/supervised_processes.h"

namespace moonquake::exec {

class LeakAndMisuseReport {
 public:
  void recordObjectCount(const SupervisedProcess& process, VerbsObjectKind kind, int change);
  void recordMisuse(const SupervisedProcess& process, const std::string& what);

  /// Formats the report. The objects of a process that is still running are not called leaks.
  std::vector<std::string> lines(SupervisedProcesses& processes) const;

 private:
  struct ProcessObjects {
    std::string name;
    std::map<VerbsObjectKind, std::size_t> objects;
  };

  /// The key is the process's id. Only processes that hold an object have an entry.
  std::map<std::uint64_t, ProcessObjects> objects_by_process_;
  std::vector<std::pair<std::string, std::uint64_t>> misuses_;
  std::uint64_t other_misuses_ = 0;
};

/// Returns a name such as "ib_write_bw[4711]".
std::string nameOf(const SupervisedProcess& process);

}  // namespace moonquake::exec
