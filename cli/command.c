// Parses the command line by the tables in grammar.c.
#include "command.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "grammar.h"
#include "help.h"
#include "terminal.h"

// What getopt_long() returns. An option without a letter gives FIRST_OPTION plus its place in the table.
enum { OPERAND = 1, NO_VALUE = ':', UNKNOWN = '?', HELP = 'h', VERSION = 256, FIRST_OPTION };

typedef struct {
  const Verb *verb;
  bool wants_help;
  bool is_used[MAX_OPTIONS];
} Parsing;

// Several verbs may each have a row for one name, with the same field. The first stands for them all.
static int first_row(const char *name) {
  int row = 0;
  while (strcmp(options[row].name, name) != 0) row++;
  return row;
}

static const Verb *find_verb(const char *name) {
  Words names = {0};
  for (const Verb *verb = verbs; verb->name; verb++) {
    if (strcmp(verb->name, name) == 0) return verb;
  }
  if (access(name, F_OK) == 0)
    exit_with_usage("'%s' is not a command; put one first, as in: nnferry info %s", name, name);
  for (const Verb *verb = verbs; verb->name; verb++) words_append(&names, verb->name);
  const char *nearest = nf_nearest_name(name, names.at, names.count);
  free(names.at);
  if (nearest) exit_with(EXIT_USAGE, "'%s' is not a command; did you mean '%s'?", name, nearest);
  exit_with_usage("'%s' is not a command", name);
}

static _Noreturn void exit_with_version(void) {
  puts("nnferry " NF_VERSION);
  finish(EXIT_DONE);
}

static void take_operand(Parsing *parsing, Command *command, const char *operand) {
  const Verb *verb = parsing->verb;
  if (!verb && strcmp(operand, "help") == 0) {
    parsing->wants_help = true;
  } else if (!verb && strcmp(operand, "version") == 0) {
    exit_with_version();
  } else if (!verb) {
    parsing->verb = find_verb(operand);
  } else if (command->operands.count < verb->most_operands) {
    words_append(&command->operands, operand);
  } else {
    exit_with_usage("%s takes %s%s, so '%s' is one too many; for example: nnferry %s %s", verb->name,
                    *verb->operands ? "only " : "nothing", verb->operands, operand, verb->name, verb->examples[0]);
  }
}

static void take_option(Parsing *parsing, Command *command, int found, char *value) {
  int row = found >= FIRST_OPTION ? found - FIRST_OPTION : 0;
  while (found < FIRST_OPTION && options[row].letter != found) row++;
  const char *expected = options[row].parse(value, (char *)command + options[row].field);
  if (expected) exit_with(EXIT_USAGE, "--%s needs %s", options[row].name, expected);
  parsing->is_used[row] = true;
}

static _Noreturn void exit_with_unknown_option(const Verb *verb, char *argument) {
  if (optopt > 0 && optopt < VERSION) exit_with_usage("'-%c' is not an option", optopt);
  if (optopt >= FIRST_OPTION) exit_with_usage("--%s takes no value", options[optopt - FIRST_OPTION].name);
  argument[strcspn(argument, "=")] = '\0';
  Words names = {0};
  for (const Option *option = options; option->name; option++) {
    if (!verb || (option->verbs & verb->bit)) words_append(&names, option->name);
  }
  words_append(&names, "help");
  words_append(&names, "version");
  const char *nearest = nf_nearest_name(argument + strspn(argument, "-"), names.at, names.count);
  free(names.at);
  if (nearest) exit_with(EXIT_USAGE, "'%s' is not an option; did you mean '--%s'?", argument, nearest);
  exit_with_usage("'%s' is not an option", argument);
}

static void check_complete(const Parsing *parsing, const Command *command) {
  const Verb *verb = parsing->verb;
  if (parsing->wants_help) exit_with_help(verb);
  if (!verb) exit_with_usage("a command is needed, such as convert, run, info or view");
  if (command->operands.count < verb->fewest_operands)
    exit_with_usage("usage: nnferry %s %s [OPTION]...; for example: nnferry %s %s", verb->name, verb->operands,
                    verb->name, verb->examples[0]);
  bool is_allowed[MAX_OPTIONS] = {0};
  for (const Option *option = options; option->name; option++)
    is_allowed[first_row(option->name)] |= (option->verbs & verb->bit) != 0;
  for (int row = 0; options[row].name; row++) {
    if (parsing->is_used[row] && !is_allowed[row])
      exit_with_usage("--%s is not an option of %s", options[row].name, verb->name);
  }
}

// As PyTorch's recipes give them, which would make every input 255 times too large.
static void check_scaling(const nf_picture_options *scaling) {
  for (int i = 0; i < COUNT_OF(scaling->mean); i++) {
    if (scaling->mean[i] <= 0 || scaling->mean[i] >= 1 || scaling->deviation[i] <= 0 || scaling->deviation[i] >= 1)
      return;
  }
  exit_with(EXIT_USAGE, "--mean and --std are for pixels from 0 to 255; multiply those for 0 to 1 by 255");
}

void command_parse(Command *command, int count, char **arguments) {
  struct option table[MAX_OPTIONS + 2] = {{"help", no_argument, NULL, HELP}, {"version", no_argument, NULL, VERSION}};
  char letters[2 * MAX_OPTIONS] = "-:h";
  for (int row = 0, size = 2; options[row].name; row++) {
    const Option *option = &options[row];
    if (first_row(option->name) != row) continue;
    table[size++] =
        (struct option){option->name, option->value ? required_argument : no_argument, NULL, FIRST_OPTION + row};
    if (option->letter) memcpy(strchr(letters, '\0'), (char[]){option->letter, option->value ? ':' : '\0'}, 2);
  }

  Parsing parsing = {0};
  for (int found = 0; (found = getopt_long(count, arguments, letters, table, NULL)) != -1;) {
    switch (found) {
    case OPERAND: take_operand(&parsing, command, optarg); break;
    case HELP: exit_with_help(parsing.verb);
    case VERSION: exit_with_version();
    case NO_VALUE: exit_with(EXIT_USAGE, "%s needs a value", arguments[optind - 1]);
    case UNKNOWN: exit_with_unknown_option(parsing.verb, arguments[optind - 1]);
    default: take_option(&parsing, command, found, optarg);
    }
    bool asks_for_help = optind < count && (!strcmp(arguments[optind], "--help") || !strcmp(arguments[optind], "-h"));
    if (parsing.verb && parsing.verb->act == toco && !asks_for_help) break; // it has a grammar of its own
  }
  for (int i = optind; i < count; i++) take_operand(&parsing, command, arguments[i]); // those after "--"
  check_complete(&parsing, command);
  check_scaling(&command->picture);
  for (int i = 0; i < command->pictures.count; i++) command->pictures.at[i].scaling = command->picture;
  command->act = parsing.verb->act;
}
