// --help, and nnferry manual
#include "help.h"

#include <stdlib.h>
#include <string.h>

#include "terminal.h"

// ---- --help

static void print_option(const Option *option) {
  enum { NAME_AND_VALUE_WIDTH = 23 };
  if (option->letter) {
    printf("  -%c, ", option->letter);
  } else {
    printf("      ");
  }
  int value_width = NAME_AND_VALUE_WIDTH - (int)strlen(option->name);
  printf("--%s %-*s %s\n", option->name, value_width, option->value ? option->value : "", option->help);
}

static void print_verb_help(const Verb *verb) {
  print_heading("Usage");
  printf("  nnferry %s %s [OPTION]...\n\n%s.\n", verb->name, verb->operands, verb->summary);
  bool has_heading = false;
  for (const Option *option = options; option->name; option++) {
    if (!(option->verbs & verb->bit)) continue;
    if (!has_heading) {
      putchar('\n');
      print_heading("Options");
    }
    has_heading = true;
    print_option(option);
  }
  putchar('\n');
  print_heading("Examples");
  for (int i = 0; i < MAX_EXAMPLES && verb->examples[i]; i++)
    printf("  nnferry %s %s\n", verb->name, verb->examples[i]);
}

static void print_overview(void) {
  enum { NAME_AND_OPERANDS_WIDTH = 24 };
  printf("nnferry: %s\n\n", summary_of_nnferry);
  print_heading("Usage");
  puts("  nnferry COMMAND ... [OPTION]...\n  nnferry COMMAND --help\n  nnferry --version\n");
  print_heading("Commands");
  for (const Verb *verb = verbs; verb->name; verb++)
    printf("  %s %-*s %s\n", verb->name, NAME_AND_OPERANDS_WIDTH - (int)strlen(verb->name), verb->operands,
           verb->summary);
  putchar('\n');
  print_heading("Examples");
  for (const Verb *verb = verbs; verb->act != manual; verb++)
    printf("  nnferry %s %s\n", verb->name, verb->examples[0]);
  putchar('\n');
  print_heading("Formats");
  nf_format format;
  for (int i = 0; nf_format_at(i, &format); i++) {
    if (!strchr(format.name, '-')) printf("%s%s", i ? ", " : "  ", format.name);
  }
  puts("; some also as NAME-text or NAME-json");
}

void exit_with_help(const Verb *verb) {
  if (verb) {
    print_verb_help(verb);
  } else {
    print_overview();
  }
  putchar('\n');
  print_heading("Exit status");
  printf("  %s\n", exit_statuses);
  exit(EXIT_DONE);
}

// ---- The manual page

// A hyphen that can be typed is "\-" in roff.
static void put_roff(const char *before, const char *text, const char *after) {
  fputs(before, stdout);
  for (; *text; text++) *text == '-' ? fputs("\\-", stdout) : putchar(*text);
  fputs(after, stdout);
}

static void put_manual_option(const Option *option) {
  printf(".TP\n");
  if (option->letter) printf("\\fB\\-%c\\fR, ", option->letter);
  put_roff("\\fB\\-\\-", option->name, "\\fR");
  if (option->value) put_roff(" \\fI", option->value, "\\fR");
  put_roff("\n\\&", option->help, "\n");
}

void manual(const Command *command) {
  printf(".TH NNFERRY 1 \"\" \"nnferry " NF_VERSION "\"\n.SH NAME\nnnferry \\- %s\n.SH SYNOPSIS\n.nf\n",
         summary_of_nnferry);
  for (const Verb *verb = verbs; verb->name; verb++)
    printf("\\fBnnferry %s\\fR %s [\\fIOPTION\\fR]...\n", verb->name, verb->operands);
  puts("\\fBnnferry\\fR [\\fICOMMAND\\fR] \\fB\\-\\-help\\fR\n\\fBnnferry \\-\\-version\\fR\n.fi\n.SH COMMANDS");
  for (const Verb *verb = verbs; verb->name; verb++) {
    printf(".SS \"%s %s\"\n%s.\n", verb->name, verb->operands, verb->summary);
    for (const Option *option = options; option->name; option++) {
      if (option->verbs & verb->bit) put_manual_option(option);
    }
    puts(".PP\n.EX");
    for (int i = 0; i < MAX_EXAMPLES && verb->examples[i]; i++) {
      printf("nnferry %s", verb->name);
      put_roff(" ", verb->examples[i], "\n");
    }
    puts(".EE");
  }
  printf(".SH \"EXIT STATUS\"\n%s\n.SH ENVIRONMENT\n.TP\n.B NO_COLOR\nUnless it is empty, turns colours off.\n",
         exit_statuses);
}
