// Finds triage's input files, and detects their formats. Every failure is a TriageError.
#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace moonquake::reports {

enum class InputFormat : std::uint8_t {
  kLog,
  kResults,
  kJunit,
  kCompressed,
  kOther  ///< A program, a database or a web page, which may quote failures but is not a log.
};

/// A file, or text in memory, that is read once from its start.
class InputFile {
 public:
  /// The path "-" means standard input.
  explicit InputFile(const std::string& path);
  /// `content` must outlive this object.
  InputFile(std::string name, std::string_view content);

  const std::string& name() const { return name_; }
  InputFormat format() const { return format_; }
  bool empty() const { return empty_; }

  /// Returns the next chunk, which is valid until the next call. It is empty at the end.
  std::string_view nextChunk();
  /// Returns all that is left. Throws if that is more than `limit` bytes.
  std::string readAll(std::size_t limit);

 private:
  void detectFormat(std::string_view bytes);
  std::string_view readChunk();
  std::string_view decode(std::string_view bytes);

  std::string name_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
  std::string buffer_;
  const char* encoding_ = nullptr;  ///< The iconv name, if a byte order mark gave the encoding.
  std::string decoded_;
  std::string_view first_chunk_;
  InputFormat format_ = InputFormat::kLog;
  bool empty_ = false;
};

bool isFolder(const std::string& path);
/// Returns the files at any depth, sorted, except hidden ones.
std::vector<std::string> inputsUnder(const std::string& folder);
/// The result is the same for all paths to one file.
std::string canonicalPath(const std::string& path);
/// The result is meaningful only in comparison with another file's.
std::int64_t timeOfLastWrite(const std::string& path);

}  // namespace moonquake::reports
