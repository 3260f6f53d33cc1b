// From a job's results and logs to its failures. docs/triage.md describes it.
#pragma once

#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "reports/triage/caveats.h"
#include "reports/triage/failure.h"

namespace moonquake::reports {

/// Bad input. The message names the file and the cause, for the user.
class TriageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Belongs to one thread.
class Triage {
 public:
  Triage();
  ~Triage();

  /// Reads a file of regular expressions, one a line, for more frames that are not the program's
  /// own. Call it before reading inputs.
  void ignoreFrames(const std::string& path);

  /// A file, a folder, or "-" for standard input. Its content tells its format.
  void read(const std::string& path);
  void read(const std::string& name, std::string_view content);

  /// Call it once, last. If the job is known to have failed, there is at least one failure.
  Findings finish(bool job_failed = false);
  /// Likewise, but only what results.json files hold, by the leg that each run names.
  std::map<std::string, Findings> finishLegs();
  /// Of all inputs. With `all_shards`, a shard that `moonquake report` would miss is a gap.
  Caveats caveats(bool all_shards) const;
  /// The compressed files that folders held.
  const std::vector<std::string>& passedOver() const;

 private:
  class Reader;
  std::unique_ptr<Reader> reader_;
};

}  // namespace moonquake::reports
