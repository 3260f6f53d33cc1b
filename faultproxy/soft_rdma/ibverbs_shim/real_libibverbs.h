// The way past the stand-in, for the real library's own objects.
#pragma once

namespace moonquake::standin {

/// The next definition of that function, in its newest version. Ends the process if there is none.
void* nextDefinition(const char* name);

}  // namespace moonquake::standin

#define MOONQUAKE_REAL(function)                                                \
  ([] {                                                                         \
    static void* const kNext = ::moonquake::standin::nextDefinition(#function); \
    return reinterpret_cast<decltype(&(function))>(kNext);                      \
  }())
