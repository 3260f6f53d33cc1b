#include "harness/cli/help_files.h"

#include <fmt/core.h>

#include <algorithm>

namespace moonquake::cli {
namespace {

/// As text, even at the start of a line.
std::string roff(std::string_view text) {
  std::string escaped = "\\&";
  for (const char c : text) {
    if (c == '\\' || c == '-') escaped += '\\';
    escaped += c == '\\' ? 'e' : c;
  }
  return escaped;
}

std::string manSection(const Command& command) {
  const std::string operand =
      command.needs_operand ? command.operand : fmt::format("[{}]", command.operand);
  std::string text =
      fmt::format(".SS moonquake {}{} {}\n{}\n", command.name,
                  command.options.empty() ? "" : " [OPTION...]", roff(operand), roff(command.help));
  if (!command.operand.empty()) {
    text += fmt::format(".TP\n\\fI{}\\fR\n{}\n", roff(command.operand), roff(command.operand_help));
  }
  for (const Option& option : command.options) {
    text += fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}\n", roff(option.name), roff(option.value),
                        roff(option.help));
  }
  return text;
}

/// The words of a value that is named "sim|live"; none for any other.
std::string choicesOf(std::string value) {
  if (value.find('|') == std::string::npos) return "";
  std::ranges::replace(value, '|', ' ');
  return value;
}

}  // namespace

std::string manPage(std::span<const Command> commands, std::string_view version) {
  std::string page = fmt::format(R"(.TH MOONQUAKE 1 "" "moonquake {}"
.nh
.ad l
.SH NAME
moonquake \- run a transfer engine under faults, and check its promises
.SH SYNOPSIS
.B moonquake
.I COMMAND
[\fIOPTION\fR...] [\fIOPERAND\fR...]
.SH COMMANDS
)",
                                 version);
  for (const Command& command : commands) page += manSection(command);
  return page + R"(.SH EXIT STATUS
.B exec
ends as its program did. For the others:
.TP
0
All passed.
.TP
1
A run failed.
.TP
2
Bad input or usage, or the results could not be written.
.TP
3
Nothing failed, but a run was inconclusive, or none could run.
.SH FILES
Under the prefix of the installation:
.TP
.I share/moonquake/scenarios
Scenarios to run and to copy.
.TP
.I share/doc/moonquake
The manual.
)";
}

std::string bashCompletion(std::span<const Command> commands) {
  std::string names = "--help --version";
  std::string cases;
  for (const Command& command : commands) {
    names += " " + command.name;
    std::string options = "--help";
    for (const Option& option : command.options) {
      options += " " + option.name;
      if (option.value.empty()) continue;
      cases += fmt::format("    {}:{}:*) words='{}' ;;\n", command.name, option.name,
                           choicesOf(option.value));
    }
    cases += fmt::format("    {}:*:-*) words='{}' ;;\n", command.name, options);
    if (const std::string words = choicesOf(command.operand); !words.empty()) {
      cases += fmt::format("    {}:*) words='{}' ;;\n", command.name, words);
    }
  }
  return fmt::format(R"(# shellcheck shell=bash
_moonquake() {{
  local words='' word
  COMPREPLY=()
  for word in "${{COMP_WORDS[@]:0:COMP_CWORD}}"; do
    [[ $word != -- ]] || return 0
  done
  case ${{COMP_WORDS[1]}}:$3:$2 in
{}  esac
  ((COMP_CWORD > 1)) || words='{}'
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$2")
}}
complete -o default -F _moonquake moonquake
)",
                     cases, names);
}

}  // namespace moonquake::cli
