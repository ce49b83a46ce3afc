// The manual page, made from the same descriptions as --help.
#include "base/text.h"
#include "cli/manual/usage.h"
#include "cli/terminal.h"

namespace backtrail {
namespace {

/// Lines that roff prints as they are, so that an example can be pasted into a shell.
std::string as_roff(std::string_view text) {
  std::string roff = "\\&";
  for (const char letter : text) {
    switch (letter) {
      case '\\':
        roff += "\\e";
        break;
      case '-':
        roff += "\\-";
        break;
      case '\'':
        roff += "\\(aq";
        break;
      case '`':
        roff += "\\(ga";
        break;
      case '\n':
        roff += "\n\\&";
        break;
      default:
        roff += letter;
    }
  }
  return roff;
}

void print_term(std::string_view term, std::string_view meaning) {
  print(".TP\n\\fB{}\\fR\n{}\n", as_roff(term), as_roff(meaning));
}

void print_section(const Command& command) {
  print(".SS {}\n\\fB{}\\fR\n.PP\n{}.\n", command.name, as_roff(usage_of(command)), as_roff(command.summary));
  if (!command.details.empty()) print("{}\n", as_roff(command.details));
  for (const Parameter& parameter : command.parameters) print_term(synopsis(parameter), parameter.help);
  print(".PP\n.RS\n.EX\n{}\n.EE\n.RE\n", as_roff(command.example));
}

int print_manual(const Arguments& /*arguments*/) {
  print(".TH BACKTRAIL 1 \"\" \"backtrail {}\"\n.nh\n.ad l\n", BACKTRAIL_VERSION);
  print(".SH NAME\nbacktrail \\- {}\n", product_summary);
  print(".SH SYNOPSIS\n\\fBbacktrail\\fR {}\n", as_roff("[--store DIR] COMMAND ..."));
  print(
      ".SH DESCRIPTION\n{}\n",
      as_roff("backtrail logs every tool call, file change and database query of a coding agent. It then tells which\n"
              "actions caused an outcome, replays the run in a fresh container, and compares monitors on it.\n"
              "`backtrail demo` gives a tour, and `backtrail doctor` says what this host supports."));
  print(".SH COMMANDS\n");
  for (const Command& command : all_commands()) {
    if (!command.hidden) print_section(command);
  }
  print(".SH EXIT STATUS\n");
  print_term("0", "Yes.");
  print_term("1", "A clean no: nothing matched, no path, a replay diverged, verification failed.");
  print_term("2", "An error.");
  print_term("3", "Cannot tell, because of a gap, a redaction or an import.");
  print_term("124, 125, 126", "Where a program's status is passed on: it timed out, backtrail failed, it was blocked.");
  print(".SH ENVIRONMENT\n");
  print_term("BACKTRAIL_STORE", "The store, unless --store is given. The default is $XDG_DATA_HOME/backtrail.");
  print_term("NO_COLOR", "Turns colour off.");
  print(".SH SEE ALSO\nThe full manual, in \\fIshare/doc/backtrail\\fR under the same prefix as this page.\n");
  return exit_yes;
}

}  // namespace

Command manual_command() {
  return {.name = "manual",
          .summary = "Print the manual page",
          .example = "backtrail manual | man -l -",
          .handler = print_manual,
          .hidden = true};
}

}  // namespace backtrail
