// The result of a call that can fail. A Status is a value: copy it freely, on any thread.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>

#define MOONQUAKE_TEXT_OF_(token) #token
#define MOONQUAKE_TEXT_(token) MOONQUAKE_TEXT_OF_(token)

/// Expands to a string literal that names the current file and line, as in
/// `Status::InternalError("no QP" LOC_MARK)`. It exists for code that was written for TENT.
#ifndef LOC_MARK
#define LOC_MARK " (at " __FILE__ ":" MOONQUAKE_TEXT_(__LINE__) ")"
#endif

namespace moonquake {

class Status {
 public:
  enum class Code : std::uint8_t {
    kOk,
    kInvalidArgument,  ///< The call was wrong, and retrying it will not help.
    kNotFound,         ///< The batch, segment, buffer or device does not exist.
    kTooManyRequests,  ///< A batch or a queue is full.
    kUnavailable,      ///< The peer or the engine is unavailable; a retry may succeed.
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

  /// Returns "OK", or the code's name followed by the message.
  std::string ToString() const;
  // NOLINTEND(readability-identifier-naming)

  bool ok() const { return code_ == Code::kOk; }
  Code code() const { return code_; }
  const std::string& message() const { return message_; }

  /// Returns the same error with "context: " before its message. OK is returned unchanged.
  Status withContext(std::string_view context) const;

 private:
  Code code_ = Code::kOk;
  std::string message_;
};

std::ostream& operator<<(std::ostream& out, const Status& status);

}  // namespace moonquake
