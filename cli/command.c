// The grammar of the command line. Its tables make both the parser and the help.
#include "command.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "terminal.h"
#include "values.h"

#define SEE_HELP "\nSee 'nnferry --help'."

enum {
  CONVERT = 1 << 0,
  RUN = 1 << 1,
  INFO = 1 << 2,
  BENCH = 1 << 3,
  WITH_DATA = CONVERT | RUN | BENCH,
  EVERY_VERB = WITH_DATA | INFO,
};

typedef struct {
  const char *name;
  unsigned bit;
  void (*act)(const Command *command);
  int operand_count;
  const char *operands, *summary;
} Verb;

static const Verb verbs[] = {
    {"convert", CONVERT, convert, 2, "IN OUT", "Write a model in another format, and verify it by running both"},
    {"run", RUN, run, 1, "MODEL", "Run a model, and summarise or save its outputs"},
    {"info", INFO, info, 1, "MODEL", "List a model's inputs, outputs and operators"},
    {"bench", BENCH, bench, 1, "MODEL", "Time a model"},
};

static const struct {
  unsigned verb;
  const char *arguments;
} examples[] = {
    {CONVERT, "convert model.onnx model.tflite"},
    {CONVERT, "convert model.onnx model.tflite --shape input=1,3,224,224 --io-layout nhwc"},
    {RUN, "run model.tflite --input cat.jpg --labels labels.txt"},
    {RUN, "run model.onnx --input ids=ids.npy --input mask=mask.npy --output out.npz"},
    {INFO, "info model.onnx --json"},
    {BENCH, "bench model.onnx --threads 1"},
};

typedef struct {
  const char *name, *value;
  unsigned verbs;
  Parser *parse;
  size_t field;
  const char *help;
} Option;

#define FIELD(name) offsetof(Command, name)

static const Option options[] = {
    {"to", "FORMAT", CONVERT, parse_text, FIELD(conversion.format),
     "onnx, onnx-text, onnx-json, tflite or nfir (default: from OUT)"},
    {"no-verify", NULL, CONVERT, parse_flag, FIELD(conversion.skip_verification), "do not run the two models"},
    {"opset", "N", CONVERT, parse_positive, FIELD(conversion.opset), "of an ONNX file (default: 17, or as needed)"},
    {"io-layout", "LAYOUT", CONVERT, parse_layout, FIELD(conversion.io_layout),
     "keep, nhwc or nchw, for images in and out"},
    {"output", "FILE", RUN, parse_text, FIELD(output_path), "save the outputs as an .npz"},
    {"labels", "FILE", RUN, parse_text, FIELD(labels_path), "a classifier's labels, one a line"},
    {"repeat", "N", RUN | BENCH, parse_positive, FIELD(repeat), "make N calls, carrying state"},
    {"profile", NULL, BENCH, parse_flag, FIELD(profile), "show the time of each step"},
    {"threads", "N", RUN | BENCH, parse_positive, FIELD(session.threads), "(default: all processors)"},
    {"isa", "NAME", RUN | BENCH, parse_text, FIELD(session.isa), "portable, avx2, avx512, neon... (default: the best)"},
    {"input", "DATA", WITH_DATA, parse_word, FIELD(data), ".npz, or [NAME=]FILE with .npy, PNG or JPEG"},
    {"mean", "R,G,B", WITH_DATA, parse_means, FIELD(picture.mean), "subtracted from pixels in 0..255 (default: 0)"},
    {"std", "R,G,B", WITH_DATA, parse_deviations, FIELD(picture.deviation), "then divides them (default: 255)"},
    {"shape", "[NAME=]1,3,...", EVERY_VERB, parse_shape, FIELD(shapes), "fix an input's shape; -1 leaves a size"},
    {"inputs", "A,B", EVERY_VERB, parse_names, FIELD(cut_inputs), "start the graph at these tensors"},
    {"outputs", "X,Y", EVERY_VERB, parse_names, FIELD(cut_outputs), "end the graph at these tensors"},
    {"signature", "NAME", EVERY_VERB, parse_text, FIELD(signature), "the entry point (default: serving_default)"},
    {"json", NULL, EVERY_VERB, parse_flag, FIELD(json), "print JSON"},
};

// ---- Help

static void print_options_heading(unsigned verb_bits) {
  const char *separator = "\nOptions of ";
  for (int i = 0; i < COUNT_OF(verbs); i++) {
    if (!(verbs[i].bit & verb_bits)) continue;
    printf("%s%s", separator, verbs[i].name);
    separator = ", ";
  }
  puts(":");
}

static void print_options(unsigned verb_bits) {
  enum { NAME_AND_VALUE_WIDTH = 20 };
  unsigned heading = 0;
  for (const Option *option = options; option < options + COUNT_OF(options); option++) {
    unsigned users = option->verbs & verb_bits;
    if (!users) continue;
    if (users != heading) print_options_heading(users);
    heading = users;
    int value_width = NAME_AND_VALUE_WIDTH - (int)strlen(option->name);
    printf("  --%s %-*s %s\n", option->name, value_width, option->value ? option->value : "", option->help);
  }
}

static _Noreturn void exit_with_help(unsigned verb_bits) {
  puts("Usage:");
  for (const Verb *verb = verbs; verb < verbs + COUNT_OF(verbs); verb++) {
    if (!(verb->bit & verb_bits)) continue;
    printf("  nnferry %s %s [OPTION]...\n      %s\n", verb->name, verb->operands, verb->summary);
  }
  puts("  nnferry --help | --version");
  print_options(verb_bits);
  puts("\nExamples:");
  for (int i = 0; i < COUNT_OF(examples); i++) {
    if (examples[i].verb & verb_bits) printf("  nnferry %s\n", examples[i].arguments);
  }
  puts("\nExit status: 0 done; 1 an invalid or unsupported model, or a file failed;\n"
       "2 wrong usage; 3 the numbers differ.");
  exit(EXIT_DONE);
}

// ---- Parsing

// What getopt_long() returns. An option gives FIRST_OPTION plus its place in the table.
enum { OPERAND = 1, NO_VALUE = ':', UNKNOWN = '?', HELP = 'h', VERSION = 256, FIRST_OPTION };

typedef struct {
  const Verb *verb;
  int operand_count;
  bool is_used[COUNT_OF(options)];
} Parsing;

static const Verb *find_verb(const char *name) {
  for (int i = 0; i < COUNT_OF(verbs); i++) {
    if (strcmp(verbs[i].name, name) == 0) return &verbs[i];
  }
  exit_with(EXIT_USAGE, "'%s' is not a command" SEE_HELP, name);
}

static void take_operand(Parsing *parsing, Command *command, const char *operand) {
  if (!parsing->verb) {
    parsing->verb = find_verb(operand);
  } else if (parsing->operand_count == parsing->verb->operand_count) {
    exit_with(EXIT_USAGE, "%s takes only %s, so '%s' is one too many" SEE_HELP, parsing->verb->name,
              parsing->verb->operands, operand);
  } else if (parsing->operand_count++ == 0) {
    command->model_path = operand;
  } else {
    command->output_path = operand;
  }
}

static void take_option(Parsing *parsing, Command *command, int index, char *value) {
  const Option *option = &options[index];
  const char *expected = option->parse(value, (char *)command + option->field);
  if (expected) exit_with(EXIT_USAGE, "--%s needs %s", option->name, expected);
  parsing->is_used[index] = true;
}

static _Noreturn void exit_with_unknown_option(const char *argument) {
  bool is_letter = optopt > 0 && optopt < VERSION;
  if (is_letter) exit_with(EXIT_USAGE, "'-%c' is not an option" SEE_HELP, optopt);
  exit_with(EXIT_USAGE, "'%s' is not an option" SEE_HELP, argument);
}

static void check_complete(const Parsing *parsing) {
  const Verb *verb = parsing->verb;
  if (!verb) exit_with(EXIT_USAGE, "a command is needed: convert, run, info or bench" SEE_HELP);
  if (parsing->operand_count < verb->operand_count) {
    exit_with(EXIT_USAGE, "usage: nnferry %s %s [OPTION]..." SEE_HELP, verb->name, verb->operands);
  }
  for (int i = 0; i < COUNT_OF(options); i++) {
    if (parsing->is_used[i] && !(options[i].verbs & verb->bit)) {
      exit_with(EXIT_USAGE, "--%s is not an option of %s" SEE_HELP, options[i].name, verb->name);
    }
  }
}

void command_parse(Command *command, int count, char **arguments) {
  struct option table[COUNT_OF(options) + 3] = {{"help", no_argument, NULL, HELP},
                                                {"version", no_argument, NULL, VERSION}};
  for (int i = 0; i < COUNT_OF(options); i++) {
    int takes = options[i].value ? required_argument : no_argument;
    table[i + 2] = (struct option){options[i].name, takes, NULL, FIRST_OPTION + i};
  }

  Parsing parsing = {0};
  for (int found = 0; (found = getopt_long(count, arguments, "-:h", table, NULL)) != -1;) {
    switch (found) {
    case OPERAND: take_operand(&parsing, command, optarg); break;
    case HELP: exit_with_help(parsing.verb ? parsing.verb->bit : EVERY_VERB);
    case VERSION: puts("nnferry " NF_VERSION); exit(EXIT_DONE);
    case NO_VALUE: exit_with(EXIT_USAGE, "%s needs a value", arguments[optind - 1]);
    case UNKNOWN: exit_with_unknown_option(arguments[optind - 1]);
    default: take_option(&parsing, command, found - FIRST_OPTION, optarg);
    }
  }
  for (int i = optind; i < count; i++) take_operand(&parsing, command, arguments[i]); // those after "--"
  check_complete(&parsing);
  command->act = parsing.verb->act;
}
