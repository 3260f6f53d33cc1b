#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <csignal>

#include "engine/util/text/suggest.h"
#include "harness/campaign/console.h"
#include "harness/cli/build_info.h"
#include "harness/cli/stale_results_invalidator.h"
#include "harness/cli/subcommand.h"

namespace moonquake::cli {

std::vector<Subcommand> allCommands() {
  return {runCommand(),    checkCommand(),    exploreCommand(), sweepCommand(), shrinkCommand(),
          reportCommand(), triageCommand(),   metricsCommand(), benchCommand(), execCommand(),
          doctorCommand(), generateCommand(), nodeCommand()};
}

namespace {

void addSubcommand(const Subcommand& command, CLI::App& app, CommandArguments& arguments) {
  CLI::App* parser = app.add_subcommand(command.name, command.help);
  if (!command.operand.empty()) {
    parser->add_option(command.operand, arguments.operands, command.operand_help)->type_name("");
  }
  for (const OptionSpec& option : command.options) {
    if (option.value_name.empty()) {
      parser->add_flag(option.name, option.help);
      continue;
    }
    parser->add_option(option.name, option.help)
        ->type_name(option.value_name)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  }
}

/// CLI11 collects unrecognised words and does not refuse them, so that this can suggest a
/// correction.
void refuseUnknownWords(const CLI::App& parser, std::string_view kind,
                        const std::vector<std::string_view>& valid) {
  for (const std::string& word : parser.remaining()) {
    if (word != "--")
      throw UsageError(text::unknownWord(kind, word.substr(0, word.find('=')), valid));
  }
}

/// Moves another program's command line into the operands, before CLI11 can interpret it. Returns
/// the number of words that are left.
int splitOffProgram(const Subcommand& command, int argc, char** argv, CommandArguments& arguments) {
  int own_count = 2;
  while (own_count < argc && argv[own_count][0] == '-' &&
         argv[own_count] != std::string_view("--")) {
    const auto option = std::ranges::find(command.options, argv[own_count++], &OptionSpec::name);
    if (option != command.options.end() && !option->value_name.empty() && own_count < argc)
      ++own_count;
  }
  const bool dashes = own_count < argc && argv[own_count] == std::string_view("--");
  arguments.operands.assign(argv + own_count + (dashes ? 1 : 0), argv + argc);
  return own_count;
}

int dispatch(const Subcommand& command, const CLI::App& parser, CommandArguments& arguments) {
  std::vector<std::string_view> names;
  for (const OptionSpec& option : command.options) {
    names.emplace_back(option.name);
    const auto& values = arguments.options[option.name] = parser.get_option(option.name)->results();
    if (values.size() > 1 && !option.repeatable) throw UsageError(option.name + " is given twice");
  }
  refuseUnknownWords(parser, "option", names);
  if (!command.operand.empty() && command.needs_operand && arguments.operands.empty()) {
    throw UsageError(
        fmt::format("{} needs a {}. {}", command.name, command.operand, command.operand_help));
  }
  return command.run(arguments);
}

std::vector<std::string_view> namesOf(const std::vector<Subcommand>& commands) {
  std::vector<std::string_view> names;
  names.reserve(commands.size());
  for (const Subcommand& command : commands) names.emplace_back(command.name);
  return names;
}

int runCommandLine(int argc, char** argv, const std::vector<Subcommand>& commands,
                   StaleResultsInvalidator& stale_results) {
  CLI::App app("Runs the Moonquake transfer engine under faults, and checks its promises.",
               "moonquake");
  app.set_version_flag("--version", versionLine());
  app.allow_extras()->require_subcommand(0, 1);

  CommandArguments arguments{.program = argv[0]};
  for (const Subcommand& command : commands) {
    addSubcommand(command, app, arguments);
    if (command.operands_are_a_command && argc > 1 && command.name == argv[1]) {
      argc = splitOffProgram(command, argc, argv, arguments);
    }
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& done) {
    return app.exit(done);
  }

  stale_results.invalidateBeforeStart();
  refuseUnknownWords(app, "command", namesOf(commands));
  for (const Subcommand& command : commands) {
    const CLI::App* parser = app.get_subcommand(command.name);
    if (parser->parsed()) return dispatch(command, *parser, arguments);
  }
  campaign::print(stderr, app.help());
  stale_results.invalidateAfterBadInput();
  return kExitBadInput;
}

}  // namespace
}  // namespace moonquake::cli

int main(int argc, char** argv) {
  // A reader that closes the pipe early, as `head` does, must not cause the results to be lost.
  std::signal(SIGPIPE, SIG_IGN);
  const std::vector<std::string_view> words(argv + std::min(argc, 1), argv + argc);
  const std::vector<moonquake::cli::Subcommand> commands = moonquake::cli::allCommands();
  moonquake::cli::StaleResultsInvalidator stale_results(words, moonquake::cli::namesOf(commands));
  try {
    const int status = moonquake::cli::runCommandLine(argc, argv, commands, stale_results);
    moonquake::campaign::checkOutput();
    return status;
  } catch (const std::runtime_error& error) {
    moonquake::campaign::print(stderr, fmt::format("moonquake: {}\n", error.what()));
  } catch (const std::bad_alloc&) {
    moonquake::campaign::print(stderr, "moonquake: out of memory\n");
  }
  stale_results.invalidateAfterBadInput();
  return moonquake::cli::kExitBadInput;
}
