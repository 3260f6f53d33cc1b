#include "engine/util/yaml/file.h"

#include <fmt/format.h>

#include <optional>

#include "engine/util/text/quantity.h"
#include "engine/util/text/secrets.h"
#include "engine/util/text/text_file.h"
#include "engine/util/yaml/limits.h"

namespace moonquake::yaml {
namespace {

/// After such an error the keys are not read, since any further errors would only mislead.
bool fitsFormat(const Item& root, const FileFormat& format, ErrorList& errors) {
  if (root.isNull() && !format.may_be_empty) {
    errors.add({1, 1}, fmt::format("the file is empty; {}", format.expected));
    return false;
  }
  if (!root.isNull() && !root.isMap()) {
    errors.add(root.position, fmt::format("this is not a map of keys; {}", format.expected));
    return false;
  }
  const Item* item = root.find("version");
  std::uint64_t version = 0;
  if (item != nullptr && text::parseCount(item->text, version).ok() && version > format.version) {
    errors.add(item->position,
               fmt::format("version {} is newer than this release, which reads version {}", version,
                           format.version));
    return false;
  }
  return true;
}

}  // namespace

std::vector<std::string> readFile(const std::string& path, const FileFormat& format,
                                  const RootReader& read,
                                  std::span<const std::string> external_sources) {
  std::string bytes;
  const Status status = text::readBytes(path, limits::kFileBytes, bytes);
  if (!status.ok()) return {status.withContext(path).message()};
  return readFileBytes(bytes, path, format, read, external_sources);
}

std::vector<std::string> readFileBytes(std::string_view bytes, const std::string& name,
                                       const FileFormat& format, const RootReader& read,
                                       std::span<const std::string> external_sources) {
  std::string decoded;
  const Status status = text::decodeText(bytes, decoded);
  if (!status.ok()) return {status.withContext(name).message()};
  const text::ScopedRedaction redaction(text::mayHoldSecret(decoded));
  const auto parse_and_read = [&](ErrorList& errors) {
    std::optional<Item> root = parseDocument(decoded, errors);
    if (root && fitsFormat(*root, format, errors)) read(*root, errors);
  };
  return ErrorList::collect(name, parse_and_read, external_sources);
}

Status statusOf(std::span<const std::string> errors) {
  if (errors.empty()) return {};
  return Status::InvalidArgument(fmt::to_string(fmt::join(errors, "\n")));
}

}  // namespace moonquake::yaml
