#include "engine/util/text/suggest.h"
#include "harness/campaign/console.h"
#include "harness/cli/build_info.h"
#include "harness/cli/generate/schema.h"
#include "harness/cli/help_files.h"
#include "harness/cli/subcommand.h"

namespace moonquake::cli {
namespace {

std::string generated(const std::string& what) {
  if (what == "schema") return scenarioSchema();
  if (what == "man") return manPage(allCommands(), kBuildInfo.version);
  if (what == "completion") return bashCompletion(allCommands());
  const std::vector<std::string_view> known = {"schema", "man", "completion"};
  throw UsageError(text::unknownWord("kind of file", what, known));
}

int generate(const Arguments& arguments) {
  if (arguments.operands.size() > 1) throw UsageError("generate prints one file at a time");
  print(stdout, generated(arguments.operands.front()));
  return kExitPassed;
}

}  // namespace

Command generateCommand() {
  return {.name = "generate",
          .help = "Print a file for your editor, man or shell.",
          .operand = "schema|man|completion",
          .operand_help = "The JSON Schema of scenarios, the man page, or completion for bash.",
          .run = generate};
}

}  // namespace moonquake::cli
