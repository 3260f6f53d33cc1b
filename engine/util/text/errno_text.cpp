#include "engine/util/text/errno_text.h"

#include <cerrno>
#include <system_error>

namespace moonquake {

std::string errorText(int error) { return std::generic_category().message(error); }

std::string streamErrorText(int error) {
  if (error == ENXIO) return "its host name does not resolve";
  return error == EPIPE ? "closed by the peer" : errorText(error);
}

}  // namespace moonquake
