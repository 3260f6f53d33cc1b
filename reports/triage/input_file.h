// Finds triage's inputs, and tells their formats. Every failure is a TriageError.
#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace moonquake::reports {

enum class Format : std::uint8_t {
  kLog,
  kResults,
  kJunit,
  kCompressed,
  kOther  ///< A program, a database, a web page: it may quote failures, but is no log.
};

/// A file or some text, read once from its start.
class Input {
 public:
  /// "-" is standard input.
  explicit Input(const std::string& path);
  /// `content` must outlive it.
  Input(std::string name, std::string_view content);

  const std::string& name() const { return name_; }
  Format format() const { return format_; }
  bool empty() const { return empty_; }

  /// The next piece, valid until the next call. Empty at the end.
  std::string_view next();
  /// All that is left. Refuses more than `limit` bytes.
  std::string rest(std::size_t limit);

 private:
  void begin(std::string_view bytes);
  std::string_view fill();
  std::string_view decoded(std::string_view bytes);

  std::string name_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
  std::string buffer_;
  const char* encoding_ = nullptr;  ///< For iconv, if a byte order mark named one.
  std::string decoded_;
  std::string_view first_;
  Format format_ = Format::kLog;
  bool empty_ = false;
};

bool isFolder(const std::string& path);
/// At any depth and sorted, less those that are hidden.
std::vector<std::string> filesUnder(const std::string& folder);
/// The same for all paths to one file.
std::string identityOf(const std::string& path);
/// Comparable between files.
std::int64_t timeOfLastWrite(const std::string& path);

}  // namespace moonquake::reports
