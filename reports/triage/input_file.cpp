#include "reports/triage/input_file.h"

#include <iconv.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <utility>

#include "reports/results/file_tree.h"
#include "reports/triage/log_text.h"
#include "reports/triage/regex.h"
#include "reports/triage/triage.h"

namespace moonquake::reports {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kChunkBytes = 256 << 10;
constexpr std::size_t kSniffBytes = 16 << 10;

const Regex kCompressed(R"(^(?:\x1f\x8b|PK\x03\x04|\x28\xb5\x2f\xfd|\xfd7zXZ|BZh\d1AY))");
const Regex kBinary(R"(^(?:\x7fELF|!<arch>|SQLite format 3|\x89PNG))");
const Regex kHtmlFileName(R"(\.html?$)");
const Regex kJsonLines(R"(^\s*\{[^\n]*\}[ \t]*\n\s*\S)");
const Regex kJunit(R"((?s)^\s*(?:<[?!a-zA-Z].*)?<(?:\w+:)?test(?:suite|case))");
const Regex kResults(R"re((?s)^\s*\{.*"(?:(?:runs|benchmarks)"\s*:\s*\[|sanitizer"\s*:))re");

InputFormat formatOf(std::string_view name, std::string_view bytes) {
  if (kCompressed.foundIn(bytes)) return InputFormat::kCompressed;
  const std::string head = cleanText(bytes.substr(0, kSniffBytes));
  if (kBinary.foundIn(bytes) || kHtmlFileName.foundIn(name)) return InputFormat::kOther;
  if (kJunit.foundIn(head)) return InputFormat::kJunit;
  const bool is_results = kResults.foundIn(head) && !kJsonLines.foundIn(head);
  return is_results || fileNameOf(name) == "results.json" ? InputFormat::kResults
                                                          : InputFormat::kLog;
}

/// Invalid input is dropped, and so is a character that spans two chunks.
std::string toUtf8(std::string_view bytes, const char* encoding) {
  const std::unique_ptr<void, int (*)(iconv_t)> converter(iconv_open("UTF-8", encoding),
                                                          iconv_close);
  std::string source(bytes);
  std::string text(bytes.size() / 2 * 3, '\0');
  char* in = source.data();
  char* out = text.data();
  std::size_t in_left = source.size();
  std::size_t out_left = text.size();
  while (iconv(converter.get(), &in, &in_left, &out, &out_left) != 0 && in_left >= 2) {
    in += 2;
    in_left -= 2;
  }
  text.resize(text.size() - out_left);
  return text;
}

[[noreturn]] void throwReadError(const std::string& name) {
  throw TriageError(name + ": cannot be read: " + std::strerror(errno));
}

}  // namespace

InputFile::InputFile(const std::string& path) : name_(path), buffer_(kChunkBytes, '\0') {
  if (path == "-") {
    name_ = "standard input";
    file_ = {stdin, [](std::FILE*) { return 0; }};
  } else {
    file_.reset(std::fopen(path.c_str(), "rbe"));
    if (!file_) throwReadError(name_);
  }
  detectFormat(readChunk());
}

InputFile::InputFile(std::string name, std::string_view content) : name_(std::move(name)) {
  detectFormat(content);
}

void InputFile::detectFormat(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe")) encoding_ = "UTF-16LE";
  if (bytes.starts_with("\xfe\xff")) encoding_ = "UTF-16BE";
  first_chunk_ = decode(bytes);
  format_ = formatOf(name_, first_chunk_);
  empty_ = first_chunk_.empty();
}

std::string_view InputFile::decode(std::string_view bytes) {
  if (encoding_ == nullptr) return bytes;
  decoded_ = toUtf8(bytes, encoding_);
  return decoded_;
}

std::string_view InputFile::readChunk() {
  if (!file_ || std::feof(file_.get()) != 0) return {};
  const std::size_t size = std::fread(buffer_.data(), 1, buffer_.size(), file_.get());
  if (std::ferror(file_.get()) != 0) throwReadError(name_);
  return {buffer_.data(), size};
}

std::string_view InputFile::nextChunk() {
  return first_chunk_.empty() ? decode(readChunk()) : std::exchange(first_chunk_, {});
}

std::string InputFile::readAll(std::size_t limit) {
  const auto throw_too_large = [&] {
    throw TriageError(name_ + ": is larger than " + std::to_string(limit >> 20) +
                      " MiB, the most for such a file");
  };
  struct stat info{};
  if (file_ && fstat(fileno(file_.get()), &info) == 0 && std::cmp_greater(info.st_size, limit))
    throw_too_large();
  std::string text;
  for (std::string_view chunk = nextChunk(); !chunk.empty(); chunk = nextChunk()) {
    if (text.size() + chunk.size() > limit) throw_too_large();
    text += chunk;
  }
  return text;
}

bool isFolder(const std::string& path) {
  std::error_code ignored;  // Opening the file gives a better message.
  return path != "-" && fs::is_directory(path, ignored);
}

std::vector<std::string> inputsUnder(const std::string& folder) {
  try {
    std::vector<std::string> files = filesUnder(folder);
    std::erase_if(files, [](const std::string& file) {
      std::error_code dangling;
      return !fs::is_regular_file(file, dangling);
    });
    return files;
  } catch (const fs::filesystem_error& error) {
    throw TriageError(folder + ": cannot be read: " + error.code().message());
  }
}

std::string canonicalPath(const std::string& path) {
  std::error_code error;
  const fs::path real = fs::canonical(path, error);
  return error ? path : real.native();
}

std::int64_t timeOfLastWrite(const std::string& path) {
  std::error_code ignored;
  return fs::last_write_time(path, ignored).time_since_epoch().count();
}

}  // namespace moonquake::reports
