// The mistakes that people make when they put a token or a password into a YAML file.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace moonquake::test {

/// Returns copies of `file`, with each mistake inserted before each line at each indentation.
inline std::vector<std::string> withMisplacedSecrets(const std::string& file) {
  const std::vector<std::string> mistakes = {
      "auth_token: s3cret",
      "auth_token:s3cret",
      "auth_token s3cret",
      "auth_token=s3cret",
      "auth_token: *s3cret",
      "auth_token: \"s3cret",
      "auth_token: {s3cret: 1, s3cret: 2}",
      "auth_token:\ns3cret",
      "auth_token: abc\n987654321",
      "{auth_token: abc,s3cret}",
      "engine: {auth_token: abc,s3cret: 1}",
      "engine: {authtoken: abc,987654321}",
      "- auth_token:s3cret",
      "\"auth_token\":\"s3cret\"",
      "export MOONQUAKE_SET_AUTH_TOKEN=s3cret",
      "metadata_servers:redis://me:s3cret@a",
      "metadata_type: redis://me:s3cret@a",
  };
  std::vector<std::string> files;
  for (std::size_t at = 0; at <= file.size(); ++at) {
    if (at > 0 && file[at - 1] != '\n') continue;
    for (const std::string& mistake : mistakes) {
      for (std::size_t indent = 0; indent <= 8; indent += 2) {
        files.push_back(std::string(file).insert(at, std::string(indent, ' ') + mistake + "\n"));
      }
    }
  }
  return files;
}

inline bool showsSecret(std::string_view text) {
  return text.find("s3cret") != std::string_view::npos ||
         text.find("987654321") != std::string_view::npos;
}

}  // namespace moonquake::test
