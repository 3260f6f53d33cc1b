// Changes what engines write to each other. Real engines supply the valid messages around each
// change, so the fuzzer gets deep into a protocol with no sample of it.
#pragma once

#include <moonquake/env.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "harness/fuzz/input_reader.h"

namespace moonquake::fuzz {

/// For simulated engines, which it must outlive.
class Meddler {
 public:
  /// Takes all that is left of `choices`. Only streams of that purpose are changed.
  Meddler(Purpose purpose, Choices& choices);

  std::shared_ptr<Env> wrap(std::shared_ptr<Env> env);

  Purpose purpose() const { return purpose_; }
  /// What to send in place of the next write, on whichever stream that is.
  std::string rewrite(std::string bytes) const;
  /// That write has been made.
  void advance(std::string bytes) { written_.push_back(std::move(bytes)); }

 private:
  enum class Change : std::uint8_t { kOverwrite, kAdd, kSplice, kReplay, kForge, kDrop, kCount };

  struct Edit {
    std::size_t write = 0;
    Change change{};
    std::size_t place = 0;
    std::string_view bytes;
  };

  void apply(const Edit& edit, std::string& bytes) const;

  const Purpose purpose_;
  std::vector<Edit> edits_;
  std::vector<std::string> written_;
};

}  // namespace moonquake::fuzz
