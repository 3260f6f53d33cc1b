#include "reports/triage/input_file.h"

#include <iconv.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <utility>

#include "reports/triage/log_text.h"
#include "reports/triage/regex.h"
#include "reports/triage/triage.h"

namespace moonquake::reports {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kPiece = 256 << 10;
constexpr std::size_t kHead = 16 << 10;

const Pattern kCompressed(R"(^(?:\x1f\x8b|PK\x03\x04|\x28\xb5\x2f\xfd|\xfd7zXZ|BZh\d1AY))");
const Pattern kBinary(R"(^(?:\x7fELF|!<arch>|SQLite format 3|\x89PNG))");
const Pattern kPage(R"(\.html?$)");
const Pattern kJsonLines(R"(^\s*\{[^\n]*\}[ \t]*\n\s*\S)");
const Pattern kJunit(R"((?s)^\s*(?:<[?!a-zA-Z].*)?<(?:\w+:)?test(?:suite|case))");
const Pattern kResults(R"re((?s)^\s*\{.*"(?:(?:runs|benchmarks)"\s*:\s*\[|sanitizer"\s*:))re");

Format formatOf(std::string_view name, std::string_view bytes) {
  if (kCompressed.in(bytes)) return Format::kCompressed;
  const std::string head = cleaned(bytes.substr(0, kHead));
  if (kBinary.in(bytes) || kPage.in(name)) return Format::kOther;
  if (kJunit.in(head)) return Format::kJunit;
  const bool is_results = kResults.in(head) && !kJsonLines.in(head);
  return is_results || fileOf(name) == "results.json" ? Format::kResults : Format::kLog;
}

/// What does not convert is left out, as is a character that lies across two pieces.
std::string toUtf8(std::string_view bytes, const char* encoding) {
  const std::unique_ptr<void, int (*)(iconv_t)> converter(iconv_open("UTF-8", encoding),
                                                          iconv_close);
  std::string source(bytes);
  std::string text(bytes.size() / 2 * 3, '\0');
  char* in = source.data();
  char* out = text.data();
  std::size_t left = source.size();
  std::size_t room = text.size();
  while (iconv(converter.get(), &in, &left, &out, &room) != 0 && left >= 2) {
    in += 2;
    left -= 2;
  }
  text.resize(text.size() - room);
  return text;
}

[[noreturn]] void cannotRead(const std::string& name) {
  throw TriageError(name + ": cannot be read: " + std::strerror(errno));
}

}  // namespace

Input::Input(const std::string& path) : name_(path), buffer_(kPiece, '\0') {
  if (path == "-") {
    name_ = "standard input";
    file_ = {stdin, [](std::FILE*) { return 0; }};
  } else {
    file_.reset(std::fopen(path.c_str(), "rbe"));
    if (!file_) cannotRead(name_);
  }
  begin(fill());
}

Input::Input(std::string name, std::string_view content) : name_(std::move(name)) {
  begin(content);
}

void Input::begin(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe")) encoding_ = "UTF-16LE";
  if (bytes.starts_with("\xfe\xff")) encoding_ = "UTF-16BE";
  first_ = decoded(bytes);
  format_ = formatOf(name_, first_);
  empty_ = first_.empty();
}

std::string_view Input::decoded(std::string_view bytes) {
  if (encoding_ == nullptr) return bytes;
  decoded_ = toUtf8(bytes, encoding_);
  return decoded_;
}

std::string_view Input::fill() {
  if (!file_ || std::feof(file_.get()) != 0) return {};
  const std::size_t size = std::fread(buffer_.data(), 1, buffer_.size(), file_.get());
  if (std::ferror(file_.get()) != 0) cannotRead(name_);
  return {buffer_.data(), size};
}

std::string_view Input::next() {
  return first_.empty() ? decoded(fill()) : std::exchange(first_, {});
}

std::string Input::rest(std::size_t limit) {
  const auto refuse = [&] {
    throw TriageError(name_ + ": is larger than " + std::to_string(limit >> 20) +
                      " MiB, the most for such a file");
  };
  struct stat facts{};
  if (file_ && fstat(fileno(file_.get()), &facts) == 0 && std::cmp_greater(facts.st_size, limit))
    refuse();
  std::string text;
  for (std::string_view piece = next(); !piece.empty(); piece = next()) {
    if (text.size() + piece.size() > limit) refuse();
    text += piece;
  }
  return text;
}

bool isFolder(const std::string& path) {
  std::error_code ignored;  // Opening it gives a better message.
  return path != "-" && fs::is_directory(path, ignored);
}

std::vector<std::string> filesUnder(const std::string& folder) {
  std::vector<std::string> files;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    std::error_code dangling;
    if (entry->path().filename().native().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file(dangling)) {
      files.push_back(entry->path());
    }
  }
  if (error) throw TriageError(folder + ": cannot be read: " + error.message());
  std::ranges::sort(files);
  return files;
}

std::string identityOf(const std::string& path) {
  std::error_code error;
  const fs::path real = fs::canonical(path, error);
  return error ? path : real.native();
}

std::int64_t timeOfLastWrite(const std::string& path) {
  std::error_code ignored;
  return fs::last_write_time(path, ignored).time_since_epoch().count();
}

}  // namespace moonquake::reports
