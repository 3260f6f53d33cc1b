#include <moonquake/status.h>

#include <ostream>

namespace moonquake {
namespace {

std::string_view nameOf(Status::Code code) {
  switch (code) {
    case Status::Code::kOk:
      return "OK";
    case Status::Code::kInvalidArgument:
      return "InvalidArgument";
    case Status::Code::kNotFound:
      return "NotFound";
    case Status::Code::kTooManyRequests:
      return "TooManyRequests";
    case Status::Code::kUnavailable:
      return "Unavailable";
    case Status::Code::kTimeout:
      return "Timeout";
    case Status::Code::kNotImplemented:
      return "NotImplemented";
    case Status::Code::kInternalError:
      break;
  }
  return "InternalError";
}

}  // namespace

std::string Status::ToString() const {
  std::string text(nameOf(code_));
  if (!ok()) text.append(": ").append(message_);
  return text;
}

Status Status::withContext(std::string_view context) const {
  if (ok()) return *this;
  return {code_, std::string(context).append(": ").append(message_)};
}

std::ostream& operator<<(std::ostream& out, const Status& status) {
  return out << status.ToString();
}

}  // namespace moonquake
