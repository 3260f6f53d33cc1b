// Normalises a function's name, so that it is the same whichever compiler built it and whichever
// tool printed it.
#pragma once

#include <string>
#include <string_view>

namespace moonquake::reports {

struct FunctionSymbol {
  /// The name with its namespaces and classes and nothing else, such as "shop::Shelf::fill". A
  /// lambda is "shop::restock::lambda". It is empty if the tool did not know the function.
  std::string name;
  bool is_local = false;  ///< It is not visible outside its file.
  bool is_lambda = false;

  std::string_view unqualifiedName() const;
  bool isQualified() const { return unqualifiedName().size() < name.size(); }
};

/// `text` may be mangled, and may have a return type, template arguments, parameters and trailing
/// text.
FunctionSymbol parseSymbol(std::string_view text);

}  // namespace moonquake::reports
