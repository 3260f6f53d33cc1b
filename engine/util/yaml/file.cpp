#include "engine/util/yaml/file.h"

#include <fmt/core.h>

#include "engine/util/text/quantity.h"
#include "engine/util/text/text_file.h"
#include "engine/util/yaml/limits.h"

namespace moonquake::yaml {

Status readFile(const std::string& path, std::string& bytes) {
  return text::readBytes(path, limits::kFileBytes, bytes).withContext(path);
}

std::optional<Item> parseFile(std::string_view bytes, Errors& errors) {
  std::string decoded;
  const Status status = text::decodeText(bytes, decoded);
  if (status.ok()) return parseDocument(decoded, errors);
  errors.add({}, status.message());
  return std::nullopt;
}

bool checkVersion(const Item& root, std::uint64_t newest, Errors& errors) {
  const Item* item = root.find("version");
  std::uint64_t version = 0;
  if (item == nullptr || !text::parseCount(item->text, version).ok() || version <= newest) {
    return true;
  }
  errors.add(item->position,
             fmt::format("version {} is newer than this release, which reads version {}", version,
                         newest));
  return false;
}

}  // namespace moonquake::yaml
