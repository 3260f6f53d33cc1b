#pragma once

#include <stdexcept>

namespace moonquake::reports {

/// What this folder's functions throw. The message names the file and the cause, for the user.
class HistoryError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace moonquake::reports
