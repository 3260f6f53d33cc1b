# Writes OUTPUT, a C++ file with page/index.html, its style and its SCRIPTS in one string. The page's
# content security policy allows that style and that script, by their hashes, and nothing else.

# The policy wants base64, and CMake gives hex.
function(policy_hash out text)
  set(digits "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/")
  string(SHA256 hex "${text}")
  set(base64 "")
  foreach(start RANGE 0 63 3)
    string(SUBSTRING "${hex}00" ${start} 3 twelve_bits)
    foreach(shift 6 0)
      math(EXPR digit "(0x${twelve_bits} >> ${shift}) & 63")
      string(SUBSTRING "${digits}" ${digit} 1 digit)
      string(APPEND base64 "${digit}")
    endforeach()
  endforeach()
  string(SUBSTRING "${base64}" 0 43 base64)
  set(${out} "sha256-${base64}=" PARENT_SCOPE)
endfunction()

file(READ page/style.css style)
set(script "")
foreach(file IN LISTS SCRIPTS)
  file(READ ${file} text)
  string(APPEND script "${text}\n")
endforeach()
policy_hash(style_hash "${style}")
policy_hash(script_hash "${script}")

file(READ page/index.html page)
string(CONFIGURE "${page}" page @ONLY)
file(WRITE ${OUTPUT} "#include \"reports/html/page.h\"

const char* const moonquake::reports::kPage = R\"page(${page})page\";
")
