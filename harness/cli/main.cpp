#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <csignal>

#include "engine/util/text/suggest.h"
#include "harness/campaign/console.h"
#include "harness/cli/build_info.h"
#include "harness/cli/stale_results_guard.h"
#include "harness/cli/subcommand.h"

namespace moonquake::cli {

std::vector<Command> allCommands() {
  return {runCommand(),    checkCommand(),    exploreCommand(), sweepCommand(), shrinkCommand(),
          reportCommand(), triageCommand(),   metricsCommand(), benchCommand(), execCommand(),
          doctorCommand(), generateCommand(), nodeCommand()};
}

namespace {

void declare(const Command& command, CLI::App& app, Arguments& arguments) {
  CLI::App* parser = app.add_subcommand(command.name, command.help);
  if (!command.operand.empty()) {
    parser->add_option(command.operand, arguments.operands, command.operand_help)->type_name("");
  }
  for (const Option& option : command.options) {
    if (option.value.empty()) {
      parser->add_flag(option.name, option.help);
      continue;
    }
    parser->add_option(option.name, option.help)
        ->type_name(option.value)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  }
}

/// Words that nothing claimed are collected, not refused by CLI11, so that we can suggest one.
void refuseExtras(const CLI::App& parser, std::string_view kind,
                  const std::vector<std::string_view>& valid) {
  for (const std::string& word : parser.remaining()) {
    if (word != "--")
      throw UsageError(text::unknownWord(kind, word.substr(0, word.find('=')), valid));
  }
}

/// Takes another program's words off the command line, before CLI11 can read a meaning into them.
/// Returns how many are left.
int takeCommand(const Command& command, int argc, char** argv, Arguments& arguments) {
  int own = 2;
  while (own < argc && argv[own][0] == '-' && argv[own] != std::string_view("--")) {
    const auto option = std::ranges::find(command.options, argv[own++], &Option::name);
    if (option != command.options.end() && !option->value.empty() && own < argc) ++own;
  }
  const bool dashes = own < argc && argv[own] == std::string_view("--");
  arguments.operands.assign(argv + own + (dashes ? 1 : 0), argv + argc);
  return own;
}

int dispatch(const Command& command, const CLI::App& parser, Arguments& arguments) {
  std::vector<std::string_view> names;
  for (const Option& option : command.options) {
    names.emplace_back(option.name);
    const auto& values = arguments.options[option.name] = parser.get_option(option.name)->results();
    if (values.size() > 1 && !option.repeats) throw UsageError(option.name + " is given twice");
  }
  refuseExtras(parser, "option", names);
  if (!command.operand.empty() && command.needs_operand && arguments.operands.empty()) {
    throw UsageError(
        fmt::format("{} needs a {}. {}", command.name, command.operand, command.operand_help));
  }
  return command.run(arguments);
}

std::vector<std::string_view> namesOf(const std::vector<Command>& table) {
  std::vector<std::string_view> names;
  names.reserve(table.size());
  for (const Command& command : table) names.emplace_back(command.name);
  return names;
}

int runCommandLine(int argc, char** argv, const std::vector<Command>& table,
                   EarlierResults& earlier) {
  CLI::App app("Runs the Moonquake transfer engine under faults, and checks its promises.",
               "moonquake");
  app.set_version_flag("--version", versionLine());
  app.allow_extras()->require_subcommand(0, 1);

  Arguments arguments{.program = argv[0]};
  for (const Command& command : table) {
    declare(command, app, arguments);
    if (command.operands_are_a_command && argc > 1 && command.name == argv[1]) {
      argc = takeCommand(command, argc, argv, arguments);
    }
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& done) {
    return app.exit(done);
  }

  earlier.begin();
  refuseExtras(app, "command", namesOf(table));
  for (const Command& command : table) {
    const CLI::App* parser = app.get_subcommand(command.name);
    if (parser->parsed()) return dispatch(command, *parser, arguments);
  }
  print(stderr, app.help());
  earlier.refuse();
  return kExitBadInput;
}

}  // namespace
}  // namespace moonquake::cli

int main(int argc, char** argv) {
  // A reader that leaves early, as `head` does, must not cost the results.
  std::signal(SIGPIPE, SIG_IGN);
  const std::vector<std::string_view> words(argv + std::min(argc, 1), argv + argc);
  const std::vector<moonquake::cli::Command> table = moonquake::cli::allCommands();
  moonquake::cli::EarlierResults earlier(words, moonquake::cli::namesOf(table));
  try {
    const int status = moonquake::cli::runCommandLine(argc, argv, table, earlier);
    moonquake::cli::checkOutput();
    return status;
  } catch (const std::runtime_error& error) {
    moonquake::cli::print(stderr, fmt::format("moonquake: {}\n", error.what()));
  } catch (const std::bad_alloc&) {
    moonquake::cli::print(stderr, "moonquake: out of memory\n");
  }
  earlier.refuse();
  return moonquake::cli::kExitBadInput;
}
