#pragma once

#include <moonquake/status.h>

#include <stdexcept>
#include <string_view>

namespace moonquake::bench {

/// The case cannot run on these machines.
class Skip : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The case ran, and a transfer failed or its bytes were wrong.
class Broken : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <typename Error = Broken>
void insist(const Status& status, std::string_view doing) {
  if (!status.ok()) throw Error(status.withContext(doing).message());
}

}  // namespace moonquake::bench
