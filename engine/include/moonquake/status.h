// The result of a call that can fail. A Status is a value: copy it freely, on any thread.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>

#define MOONQUAKE_TEXT_OF_(token) #token
#define MOONQUAKE_TEXT_(token) MOONQUAKE_TEXT_OF_(token)

/// A string literal that names this file and line: `Status::InternalError("no QP" LOC_MARK)`.
/// It is for code that was written for TENT.
#ifndef LOC_MARK
#define LOC_MARK " (at " __FILE__ ":" MOONQUAKE_TEXT_(__LINE__) ")"
#endif

namespace moonquake {

class Status {
 public:
  enum class Code : std::uint8_t {
    kOk,
    kInvalidArgument,  ///< The call was wrong, and would be wrong again.
    kNotFound,         ///< No such batch, segment, buffer or device.
    kTooManyRequests,  ///< A batch or a queue is full.
    kUnavailable,      ///< The peer or the engine is not there; a later call may work.
    kTimeout,
    kNotImplemented,
    kInternalError,
  };

  Status() = default;
  Status(Code code, std::string_view message) : code_(code), message_(message) {}

  // NOLINTBEGIN(readability-identifier-naming): these names are shared with Mooncake's TENT.
  static Status OK() { return {}; }
  static Status InvalidArgument(std::string_view text) { return {Code::kInvalidArgument, text}; }
  static Status NotFound(std::string_view text) { return {Code::kNotFound, text}; }
  static Status TooManyRequests(std::string_view text) { return {Code::kTooManyRequests, text}; }
  static Status Unavailable(std::string_view text) { return {Code::kUnavailable, text}; }
  static Status Timeout(std::string_view text) { return {Code::kTimeout, text}; }
  static Status NotImplemented(std::string_view text) { return {Code::kNotImplemented, text}; }
  static Status InternalError(std::string_view text) { return {Code::kInternalError, text}; }

  /// "OK", or the code's name and the message.
  std::string ToString() const;
  // NOLINTEND(readability-identifier-naming)

  bool ok() const { return code_ == Code::kOk; }
  Code code() const { return code_; }
  const std::string& message() const { return message_; }

  /// The same error with "context: " before its message. OK stays OK.
  Status withContext(std::string_view context) const;

 private:
  Code code_ = Code::kOk;
  std::string message_;
};

std::ostream& operator<<(std::ostream& out, const Status& status);

}  // namespace moonquake
