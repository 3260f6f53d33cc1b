# Naming the .git keeps an unpacked archive from taking the commit of a repository around it.
execute_process(
  COMMAND git --git-dir=.git describe --always --dirty --abbrev=40 --exclude=*
  WORKING_DIRECTORY ${ROOT}
  OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(commit STREQUAL "")
  set(commit unknown)
endif()

file(CONFIGURE OUTPUT ${OUTPUT} CONTENT [[
#include "harness/cli/build_info.h"

const moonquake::cli::BuildInfo moonquake::cli::kBuildInfo{"${VERSION}", "${commit}", "${SANITIZER}"};
]])
