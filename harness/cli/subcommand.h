// A subcommand declares its options as data, so that only main.cpp has to know CLI11.
#pragma once

#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace moonquake::cli {

inline constexpr int kExitPassed = 0;
inline constexpr int kExitFailed = 1;
inline constexpr int kExitBadInput = 2;
inline constexpr int kExitInconclusive = 3;

/// Ends the command with its message and kExitBadInput.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Option {
  std::string name;   ///< "--seed".
  std::string value;  ///< Its value's name in the help; empty for a flag.
  std::string help;
  bool repeats = false;
};

struct Arguments {
  std::string program;  ///< As it was called.
  std::vector<std::string> operands;
  std::map<std::string, std::vector<std::string>> options;

  const std::vector<std::string>& all(const std::string& name) const {
    static const std::vector<std::string> kNone;
    return options.contains(name) ? options.at(name) : kNone;
  }
  bool has(const std::string& name) const { return !all(name).empty(); }
  std::optional<std::string> get(const std::string& name) const {
    return has(name) ? std::optional(all(name).back()) : std::nullopt;
  }
};

struct Command {
  std::string name;
  std::string help;
  std::string operand;  ///< The name of its operands, or empty if it takes none.
  std::string operand_help;
  std::vector<Option> options;
  int (*run)(const Arguments& arguments);  ///< Returns the exit status.
  bool needs_operand = true;
  /// They then begin at `--` or at the first word that is no option, and are taken as they are.
  bool operands_are_a_command = false;
};

Command runCommand();
Command exploreCommand();
Command sweepCommand();
Command shrinkCommand();
Command checkCommand();
Command doctorCommand();
Command execCommand();
Command nodeCommand();
Command reportCommand();
Command triageCommand();
Command metricsCommand();
Command benchCommand();
Command generateCommand();

std::vector<Command> allCommands();

}  // namespace moonquake::cli
