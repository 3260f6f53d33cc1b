// Messages for a word that is not among the valid ones.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace moonquake::text {

/// The valid word that was most likely meant, if any is near.
std::optional<std::string_view> nearestWord(std::string_view word,
                                            std::span<const std::string_view> valid);

/// `unknown action "qp_tear_down"; did you mean "qp_teardown"?`, where `kind` is "action". When no
/// valid word is near, the message lists them.
std::string unknownWord(std::string_view kind, std::string_view word,
                        std::span<const std::string_view> valid);

}  // namespace moonquake::text
