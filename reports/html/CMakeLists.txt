# The page's sources become one string. The scripts share one scope, and main.js starts them.
set(scripts dom.js format.js model.js parts.js overview.js scenario.js chart.js lanes.js timeline.js
            run.js benchmarks.js main.js)
list(TRANSFORM scripts PREPEND page/)
set(page_source ${CMAKE_CURRENT_BINARY_DIR}/page.cpp)
add_custom_command(OUTPUT ${page_source}
  COMMAND ${CMAKE_COMMAND} "-DSCRIPTS=${scripts}" -D OUTPUT=${page_source} -P embed.cmake
  DEPENDS embed.cmake page/index.html page/style.css ${scripts}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  VERBATIM)

moonquake_library(moonquake_html DIRS . PUBLIC moonquake_merge PRIVATE nlohmann_json::nlohmann_json)
target_sources(moonquake_html PRIVATE ${page_source})
moonquake_tests(html_tests DIRS . LINK moonquake_html)
# Sanitizers do not instrument the browser.
if(NOT MOONQUAKE_SANITIZER AND NOT MOONQUAKE_COVERAGE)
  moonquake_tests(page_tests DIRS testing LINK moonquake_html nlohmann_json::nlohmann_json)
endif()
