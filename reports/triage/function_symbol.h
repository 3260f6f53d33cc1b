// One spelling for a function, whichever compiler built it and whichever tool printed it.
#pragma once

#include <string>
#include <string_view>

namespace moonquake::reports {

struct Symbol {
  /// With its namespaces and classes, and nothing else: "shop::Shelf::fill". A lambda is
  /// "shop::restock::lambda". Empty if the tool did not know it.
  std::string name;
  bool local = false;  ///< Not visible outside its file.
  bool lambda = false;

  std::string_view lastPart() const;
  bool scoped() const { return lastPart().size() < name.size(); }
};

/// `text` may be mangled, or have a return type, template arguments, parameters and more after
/// them.
Symbol parseSymbol(std::string_view text);

}  // namespace moonquake::reports
