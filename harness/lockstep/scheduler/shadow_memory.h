// Tracks which words of a process's memory more than one thread has touched, with the states of
// Eraser (Savage and others, 1997).
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "harness/lockstep/scheduler/address_table.h"

namespace moonquake::lockstep {

enum class Sharing : std::uint8_t {
  kExclusive,
  kShared,          ///< A second thread has read the word.
  kSharedModified,  ///< It has been written since a second thread first touched it.
};

class ShadowMemory {
 public:
  /// Returns the word's state after this access.
  Sharing touch(std::uintptr_t address, int thread, bool writes) {
    std::uint32_t& page = page_numbers_[keyOf(address)];
    if (page == 0) {
      pages_.emplace_back();
      page = pages_.size();
    }
    std::uint8_t& word = pages_[page - 1][address % kPageBytes / kWordBytes];
    const auto owner = static_cast<std::uint8_t>(kFirstOwner + thread % kOwners);
    if (word == kFreed) return Sharing::kSharedModified;
    if (word == kUntouched || word == owner) {
      word = owner;
      return Sharing::kExclusive;
    }
    word = writes || word == kSharedModified ? kSharedModified : kShared;
    return word == kShared ? Sharing::kShared : Sharing::kSharedModified;
  }

  bool empty() const { return pages_.empty(); }

  bool isFreed(std::uintptr_t address) {
    const std::uint32_t* page = page_numbers_.find(keyOf(address));
    return page != nullptr && pages_[*page - 1][address % kPageBytes / kWordBytes] == kFreed;
  }

  bool isTouched(std::uintptr_t start, std::size_t size) {
    bool touched = false;
    forEachPart(start, size, [&](std::span<std::uint8_t> words) {
      touched |= std::ranges::count(words, kUntouched) != std::ssize(words);
    });
    return touched;
  }

  /// Until `forget`, nothing may access the memory.
  void markFreed(std::uintptr_t start, std::size_t size) {
    // This makes the pages exist, so that what is marked does not depend on the heap's layout.
    for (std::size_t offset = 0; offset < size + kPageBytes; offset += kPageBytes)
      touch(start + std::min(offset, size - 1), 0, true);
    forEachPart(start, size,
                [](std::span<std::uint8_t> words) { std::ranges::fill(words, kFreed); });
  }

  /// The memory goes back to malloc, so its next user starts afresh.
  void forget(std::uintptr_t start, std::size_t size) {
    forEachPart(start, size,
                [](std::span<std::uint8_t> words) { std::ranges::fill(words, kUntouched); });
  }

 private:
  static constexpr std::size_t kPageBytes = 4096;
  static constexpr std::size_t kWordBytes = 8;
  /// The values of a word's byte. Each from kFirstOwner on stands for the only thread to touch it.
  static constexpr std::uint8_t kUntouched = 0, kShared = 1, kSharedModified = 2, kFreed = 3,
                                kFirstOwner = 4;
  static constexpr int kOwners = 256 - kFirstOwner;

  static std::uintptr_t keyOf(std::uintptr_t address) { return address / kPageBytes + 1; }

  /// It leaves out the pages that have not been touched.
  template <typename Visit>
  void forEachPart(std::uintptr_t start, std::size_t size, Visit visit) {
    for (const std::uintptr_t end = start + size; start < end;) {
      const std::size_t offset = start % kPageBytes;
      const std::size_t part = std::min(end - start, kPageBytes - offset);
      if (const std::uint32_t* page = page_numbers_.find(keyOf(start)))
        visit(std::span(pages_[*page - 1]).subspan(offset / kWordBytes, part / kWordBytes));
      start += part;
    }
  }

  /// They count from 1.
  AddressTable<std::uint32_t> page_numbers_;
  SharedVector<std::array<std::uint8_t, kPageBytes / kWordBytes>> pages_;
};

}  // namespace moonquake::lockstep
