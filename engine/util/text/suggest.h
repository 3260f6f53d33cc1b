// Builds "did you mean" messages for a word that is not among the valid ones.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace moonquake::text {

/// Returns the valid word that was most likely meant, or nullopt if none is similar.
std::optional<std::string_view> nearestWord(std::string_view word,
                                            std::span<const std::string_view> valid);

/// Returns a message such as `unknown action "qp_tear_down"; did you mean "qp_teardown"?`, where
/// `kind` is "action". If no valid word is similar, the message lists the valid words.
std::string unknownWord(std::string_view kind, std::string_view word,
                        std::span<const std::string_view> valid);

}  // namespace moonquake::text
