// A key whose words stand for values.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <string_view>
#include <vector>

namespace moonquake::harness {

template <typename T>
struct Word {
  std::string_view text;
  T value;
};

template <typename T, std::size_t N>
std::vector<std::string_view> textsOf(const std::array<Word<T>, N>& words) {
  std::vector<std::string_view> texts;
  texts.reserve(N);
  for (const Word<T>& word : words) texts.push_back(word.text);
  return texts;
}

/// `text` is one of the words, as a parsed fault's is.
template <typename T, std::size_t N>
T valueOf(const std::array<Word<T>, N>& words, std::string_view text) {
  return std::ranges::find(words, text, &Word<T>::text)->value;
}

}  // namespace moonquake::harness
