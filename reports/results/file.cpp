#include "reports/results/file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <functional>
#include <memory>
#include <utility>

#include "reports/results/benchmarks.h"
#include "reports/results/json.h"

namespace moonquake::reports {
namespace {

using FilePtr = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

bool writeAll(std::FILE* file, std::string_view text) {
  return std::fwrite(text.data(), 1, text.size(), file) == text.size();
}

/// Passes the rest of the file to `consume` in chunks, for as long as that returns true.
bool readAll(std::FILE* file, auto consume) {
  std::array<char, 1 << 16> chunk{};
  while (std::feof(file) == 0) {
    const std::size_t size = std::fread(chunk.data(), 1, chunk.size(), file);
    if (std::ferror(file) != 0 || !consume(std::string_view(chunk.data(), size))) return false;
  }
  return true;
}

auto parseFileAt(const std::string& path, auto parse_json) {
  const FilePtr file(std::fopen(path.c_str(), "rb"), std::fclose);
  std::string json;
  const auto append = [&json](std::string_view chunk) {
    json += chunk;
    return json.size() <= kMaxResultsBytes;
  };
  std::error_code not_a_file;
  const auto size = std::filesystem::file_size(path, not_a_file);
  const bool too_large = !not_a_file && size > kMaxResultsBytes;
  const bool read_all = !too_large && file && readAll(file.get(), append);
  if (too_large || json.size() > kMaxResultsBytes) {
    throw ResultsError(
        fmt::format("{}: is larger than the limit of {} MiB; cut such a campaign up with --shard",
                    path, kMaxResultsBytes >> 20));
  }
  if (!read_all) {
    throw ResultsError(path + ": cannot be read: " + std::strerror(errno));
  }
  try {
    return parse_json(json);
  } catch (const ResultsError& error) {
    throw ResultsError(path + ": " + error.what());
  }
}

void checkWrite(bool succeeded, const std::string& path) {
  if (!succeeded) throw ResultsError("cannot write " + path + ": " + std::strerror(errno));
}

std::string tempPathFor(const std::string& path) {
  return fmt::format("{}.{}.tmp", path, getpid());
}

/// `write` returns false, with errno set, if it fails.
void replaceFileWith(const std::string& path, const std::function<bool(std::FILE*)>& write) {
  // The file gets its name last, so that a killed process leaves nothing behind. That needs /proc
  // and O_TMPFILE, which NFS lacks; without them the file has a temporary name from the start.
  const std::string temp_path = tempPathFor(path);
  std::remove(temp_path.c_str());
  const std::filesystem::path folder = std::filesystem::path(path).parent_path() / ".";
  const int unnamed_fd = access("/proc/self/fd", X_OK) == 0
                             ? open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666)
                             : -1;
  const FilePtr file(
      unnamed_fd < 0 ? std::fopen(temp_path.c_str(), "wbe") : fdopen(unnamed_fd, "wb"),
      std::fclose);
  const std::string link = fmt::format("/proc/self/fd/{}", unnamed_fd);
  if (file && write(file.get()) && std::fflush(file.get()) == 0 && fsync(fileno(file.get())) == 0 &&
      (unnamed_fd < 0 ||
       linkat(AT_FDCWD, link.c_str(), AT_FDCWD, temp_path.c_str(), AT_SYMLINK_FOLLOW) == 0) &&
      std::rename(temp_path.c_str(), path.c_str()) == 0) {
    return;
  }
  const std::string cause = std::strerror(errno);
  std::remove(temp_path.c_str());
  throw ResultsError("cannot write " + path + ": " + cause);
}

}  // namespace

CampaignResults readResults(const std::string& path) { return parseFileAt(path, parseResults); }

std::optional<BenchmarkResults> readBenchmarks(const std::string& path) {
  return parseFileAt(path, parseBenchmarks);
}

ResultsWriter::ResultsWriter(const std::string& folder)
    : path_(std::filesystem::path(folder) / "results.json") {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw ResultsError("cannot make the folder \"" + folder + "\": " + error.message());
  if (std::filesystem::is_directory(path_, error)) {
    throw ResultsError("cannot write " + path_ + ": it is a folder");
  }
  const std::string spool_path = tempPathFor(path_);
  spool_.reset(std::fopen(spool_path.c_str(), "w+be"));
  checkWrite(spool_ && std::remove(spool_path.c_str()) == 0 && writeAll(spool_.get(), "\n") &&
                 std::fflush(spool_.get()) == 0,
             path_);
}

void ResultsWriter::add(const RunResult& run) {
  // The run is flushed at once, so that a forked child holds no buffered copy to write a second
  // time.
  checkWrite(
      writeAll(spool_.get(), (empty_ ? "" : ",\n") + toJson(run)) && std::fflush(spool_.get()) == 0,
      path_);
  empty_ = false;
}

void ResultsWriter::finish(const CampaignResults& header, std::span<const RunResult> extra_runs) {
  const std::string json = toJson(header);
  const std::size_t end_of_runs = json.rfind(']');
  replaceFileWith(path_, [&](std::FILE* file) {
    const auto write = [file](std::string_view text) { return writeAll(file, text); };
    if (!write(json.substr(0, end_of_runs)) || std::fseek(spool_.get(), 0, SEEK_SET) != 0 ||
        !readAll(spool_.get(), write)) {
      return false;
    }
    for (bool first = empty_; const RunResult& run : extra_runs) {
      if (!write((std::exchange(first, false) ? "" : ",\n") + toJson(run))) return false;
    }
    return write("\n" + json.substr(end_of_runs) + "\n");
  });
}

void replaceFile(const std::string& path, std::string_view text) {
  replaceFileWith(path, [text](std::FILE* file) { return writeAll(file, text); });
}

}  // namespace moonquake::reports
