// Reads a fuzzer's input as a sequence of numbers and byte strings.
#pragma once

#include <cstdint>
#include <string_view>

namespace moonquake::fuzz {

/// Past the end of the input, every number is 0.
class FuzzInputReader {
 public:
  explicit FuzzInputReader(std::string_view input) : remaining_(input) {}

  bool empty() const { return remaining_.empty(); }

  std::string_view bytes(std::size_t max_size) {
    const std::string_view taken = remaining_.substr(0, max_size);
    remaining_.remove_prefix(taken.size());
    return taken;
  }

  template <typename Number = std::uint8_t>
  Number number() {
    Number value{};
    bytes(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

 private:
  std::string_view remaining_;
};

}  // namespace moonquake::fuzz
