// A program joins the session through a preloaded library, which not every program can load.
#pragma once

#include <string_view>

namespace moonquake::lockstep {

/// Returns why the program could not join, such as "is statically linked", or "". A script is
/// judged by its interpreter. A file that cannot be executed at all is left for the kernel to
/// refuse.
std::string_view whyCannotJoin(int folder, const char* path);

}  // namespace moonquake::lockstep
