// Tables that map the keywords which a key accepts to values.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <string_view>
#include <vector>

namespace moonquake::harness {

template <typename T>
struct Keyword {
  std::string_view text;
  T value;
};

template <typename T, std::size_t N>
std::vector<std::string_view> keywordNames(const std::array<Keyword<T>, N>& keywords) {
  std::vector<std::string_view> names;
  names.reserve(N);
  for (const Keyword<T>& keyword : keywords) names.push_back(keyword.text);
  return names;
}

/// `text` must be one of the keywords. The parser guarantees that for a fault's values.
template <typename T, std::size_t N>
T keywordValue(const std::array<Keyword<T>, N>& keywords, std::string_view text) {
  return std::ranges::find(keywords, text, &Keyword<T>::text)->value;
}

}  // namespace moonquake::harness
