#include "reports/results/file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <utility>

#include "reports/results/benchmarks.h"

namespace moonquake::reports {
namespace {

bool put(std::FILE* file, std::string_view text) {
  return std::fwrite(text.data(), 1, text.size(), file) == text.size();
}

/// Gives `take` the rest of the file, piece by piece, for as long as it returns true.
bool readAll(std::FILE* file, auto take) {
  std::array<char, 1 << 16> piece{};
  while (std::feof(file) == 0) {
    const std::size_t size = std::fread(piece.data(), 1, piece.size(), file);
    if (std::ferror(file) != 0 || !take(std::string_view(piece.data(), size))) return false;
  }
  return true;
}

auto parseFileAt(const std::string& path, auto parse_json) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rb"),
                                                             std::fclose);
  std::string json;
  const auto append = [&json](std::string_view piece) {
    json += piece;
    return json.size() <= kLargestResults;
  };
  std::error_code not_a_file;
  const auto size = std::filesystem::file_size(path, not_a_file);
  const bool too_large = !not_a_file && size > kLargestResults;
  const bool whole = !too_large && file && readAll(file.get(), append);
  if (too_large || json.size() > kLargestResults) {
    throw ResultsError(
        fmt::format("{}: is larger than the limit of {} MiB; cut such a campaign up with --shard",
                    path, kLargestResults >> 20));
  }
  if (!whole) {
    throw ResultsError(path + ": cannot be read: " + std::strerror(errno));
  }
  try {
    return parse_json(json);
  } catch (const ResultsError& error) {
    throw ResultsError(path + ": " + error.what());
  }
}

}  // namespace

Results readResults(const std::string& path) { return parseFileAt(path, parseResults); }

std::optional<BenchmarkResults> readBenchmarks(const std::string& path) {
  return parseFileAt(path, parseBenchmarks);
}

ResultsWriter::ResultsWriter(const std::string& folder)
    : path_(std::filesystem::path(folder) / "results.json"),
      draft_path_(path_ + "." + std::to_string(getpid()) + ".tmp") {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw ResultsError("cannot make the folder \"" + folder + "\": " + error.message());
  if (std::filesystem::is_directory(path_, error)) {
    throw ResultsError("cannot write " + path_ + ": it is a folder");
  }
  spool_ = openDraft();
  check(std::remove(draft_path_.c_str()) == 0);
  check(put(spool_.get(), "\n") && std::fflush(spool_.get()) == 0);
}

void ResultsWriter::add(const Run& run) {
  // Flushed at once, so that a forked child holds no copy to write a second time.
  check(put(spool_.get(), (empty_ ? "" : ",\n") + toJson(run)) && std::fflush(spool_.get()) == 0);
  empty_ = false;
}

void ResultsWriter::finish(const Results& head, std::span<const Run> more) {
  try {
    writeDraft(head, more);
    check(std::rename(draft_path_.c_str(), path_.c_str()) == 0);
  } catch (const ResultsError&) {
    std::remove(draft_path_.c_str());
    throw;
  }
}

void ResultsWriter::writeDraft(const Results& head, std::span<const Run> more) {
  // It gets its name last, so that a killed process leaves nothing. NFS cannot do that.
  const std::filesystem::path folder = std::filesystem::absolute(path_).parent_path();
  const int nameless = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  const File draft = nameless < 0 ? openDraft() : File(fdopen(nameless, "wb"), std::fclose);
  check(draft != nullptr);
  const auto write = [&draft](std::string_view text) { return put(draft.get(), text); };
  const std::string json = toJson(head);
  const std::size_t end_of_runs = json.rfind(']');
  check(write(json.substr(0, end_of_runs)));
  check(std::fseek(spool_.get(), 0, SEEK_SET) == 0 && readAll(spool_.get(), write));
  for (bool first = empty_; const Run& run : more) {
    check(write((std::exchange(first, false) ? "" : ",\n") + toJson(run)));
  }
  check(write("\n" + json.substr(end_of_runs) + "\n"));
  check(std::fflush(draft.get()) == 0 && fsync(fileno(draft.get())) == 0);
  const std::string link = "/proc/self/fd/" + std::to_string(nameless);
  check(nameless < 0 ||
        linkat(AT_FDCWD, link.c_str(), AT_FDCWD, draft_path_.c_str(), AT_SYMLINK_FOLLOW) == 0);
}

ResultsWriter::File ResultsWriter::openDraft() const {
  File file(std::fopen(draft_path_.c_str(), "w+be"), std::fclose);
  check(file != nullptr);
  return file;
}

void ResultsWriter::check(bool succeeded) const {
  if (!succeeded) throw ResultsError("cannot write " + path_ + ": " + std::strerror(errno));
}

}  // namespace moonquake::reports
