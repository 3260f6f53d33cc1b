#pragma once

namespace moonquake::reports {

/// The page's template, with "{{data}}" where its data goes. embed.cmake generates it from page/.
extern const char* const kPage;

}  // namespace moonquake::reports
