#pragma once

#include <string>

namespace moonquake::cli {

/// A JSON Schema of scenario files, from the parser's own tables. It accepts every file that the
/// parser does, and knows keys and forms, but not units, limits or which nodes exist.
std::string scenarioSchema();

}  // namespace moonquake::cli
