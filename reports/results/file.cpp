#include "reports/results/file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>
#include <utility>

#include "reports/results/benchmarks.h"
#include "reports/results/json.h"

namespace moonquake::reports {
namespace {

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
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rb"),
                                                             std::fclose);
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

}  // namespace

CampaignResults readResults(const std::string& path) { return parseFileAt(path, parseResults); }

std::optional<BenchmarkResults> readBenchmarks(const std::string& path) {
  return parseFileAt(path, parseBenchmarks);
}

ResultsWriter::ResultsWriter(const std::string& folder)
    : path_(std::filesystem::path(folder) / "results.json"),
      temp_path_(path_ + "." + std::to_string(getpid()) + ".tmp") {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw ResultsError("cannot make the folder \"" + folder + "\": " + error.message());
  if (std::filesystem::is_directory(path_, error)) {
    throw ResultsError("cannot write " + path_ + ": it is a folder");
  }
  spool_ = openTempFile();
  check(std::remove(temp_path_.c_str()) == 0);
  check(writeAll(spool_.get(), "\n") && std::fflush(spool_.get()) == 0);
}

void ResultsWriter::add(const RunResult& run) {
  // The run is flushed at once, so that a forked child holds no buffered copy to write a second
  // time.
  check(writeAll(spool_.get(), (empty_ ? "" : ",\n") + toJson(run)) &&
        std::fflush(spool_.get()) == 0);
  empty_ = false;
}

void ResultsWriter::finish(const CampaignResults& header, std::span<const RunResult> extra_runs) {
  try {
    writeTempFile(header, extra_runs);
    check(std::rename(temp_path_.c_str(), path_.c_str()) == 0);
  } catch (const ResultsError&) {
    std::remove(temp_path_.c_str());
    throw;
  }
}

void ResultsWriter::writeTempFile(const CampaignResults& header,
                                  std::span<const RunResult> extra_runs) {
  // The file gets its name last, so that a killed process leaves nothing behind. NFS lacks
  // O_TMPFILE, and so gets a named file.
  const std::filesystem::path folder = std::filesystem::absolute(path_).parent_path();
  const int unnamed_fd = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  const FilePtr temp_file =
      unnamed_fd < 0 ? openTempFile() : FilePtr(fdopen(unnamed_fd, "wb"), std::fclose);
  check(temp_file != nullptr);
  const auto write = [&temp_file](std::string_view text) {
    return writeAll(temp_file.get(), text);
  };
  const std::string json = toJson(header);
  const std::size_t end_of_runs = json.rfind(']');
  check(write(json.substr(0, end_of_runs)));
  check(std::fseek(spool_.get(), 0, SEEK_SET) == 0 && readAll(spool_.get(), write));
  for (bool first = empty_; const RunResult& run : extra_runs) {
    check(write((std::exchange(first, false) ? "" : ",\n") + toJson(run)));
  }
  check(write("\n" + json.substr(end_of_runs) + "\n"));
  check(std::fflush(temp_file.get()) == 0 && fsync(fileno(temp_file.get())) == 0);
  const std::string link = "/proc/self/fd/" + std::to_string(unnamed_fd);
  check(unnamed_fd < 0 ||
        linkat(AT_FDCWD, link.c_str(), AT_FDCWD, temp_path_.c_str(), AT_SYMLINK_FOLLOW) == 0);
}

ResultsWriter::FilePtr ResultsWriter::openTempFile() const {
  FilePtr file(std::fopen(temp_path_.c_str(), "w+be"), std::fclose);
  check(file != nullptr);
  return file;
}

void ResultsWriter::check(bool succeeded) const {
  if (!succeeded) throw ResultsError("cannot write " + path_ + ": " + std::strerror(errno));
}

void replaceFile(const std::string& path, std::string_view text) {
  const std::string temp_path = path + "." + std::to_string(getpid()) + ".tmp";
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(temp_path.c_str(), "wbe"),
                                                             std::fclose);
  if (file && std::fwrite(text.data(), 1, text.size(), file.get()) == text.size() &&
      std::fflush(file.get()) == 0 && fsync(fileno(file.get())) == 0 &&
      std::rename(temp_path.c_str(), path.c_str()) == 0) {
    return;
  }
  const std::string cause = std::strerror(errno);
  std::remove(temp_path.c_str());
  throw ResultsError("cannot write " + path + ": " + cause);
}

}  // namespace moonquake::reports
