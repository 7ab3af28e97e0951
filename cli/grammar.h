// The grammar of the command line. Its tables make the parser, the help, the manual page and the completions.
#pragma once

#include "command.h"
#include "values.h"

enum { MAX_EXAMPLES = 4, MAX_OPTIONS = 128 };

typedef struct {
  const char *name;
  unsigned bit;
  void (*act)(const Command *command);
  int fewest_operands, most_operands;
  const char *operands, *summary;
  const char *examples[MAX_EXAMPLES]; // what follows the verb
} Verb;

typedef struct {
  const char *name;
  char letter;       // 0 if it has no short form
  const char *value; // NULL for a flag. FILE, DATA and MODEL are completed as paths, and "a|b" as those words
  unsigned verbs;
  Parser *parse;
  size_t field;
  const char *help;
} Option;

// Each ends with a row that has no name.
extern const Verb verbs[];
extern const Option options[];

extern const char summary_of_nnferry[], exit_statuses[];

// The words that an option's value may be, with spaces between; NULL if it may be anything.
const char *choices_of(const Option *option);
bool takes_path(const Option *option);
