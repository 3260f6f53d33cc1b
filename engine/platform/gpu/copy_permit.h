#pragma once

namespace moonquake {

/// Leave to copy, which is asked for on the GPU's executor, as late as can be.
class CopyPermit {
 public:
  virtual ~CopyPermit() = default;
  /// If false, the copies are not made. Otherwise `end` follows, once they have ended.
  virtual bool begin() = 0;
  virtual void end() = 0;
};

}  // namespace moonquake
