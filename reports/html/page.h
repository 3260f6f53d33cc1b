#pragma once

namespace moonquake::reports {

/// The whole page, with "{{data}}" where its data goes. embed.cmake makes it from page/.
extern const char* const kPage;

}  // namespace moonquake::reports
