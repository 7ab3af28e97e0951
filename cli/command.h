// What the command line asks for, and the verbs that do it.
#pragma once

#include "nnferry.h"

typedef struct {
  const char **at;
  int count;
} Words;

void words_append(Words *words, const char *word);

typedef struct {
  nf_shape *at;
  int count;
} Shapes;

typedef struct Command {
  void (*act)(const struct Command *command);
  const char *model_path;
  const char *signature;
  Words cut_inputs, cut_outputs;
  Shapes shapes;

  Words data; // the arguments of --input
  nf_picture_options picture;
  nf_session_options session;
  bool profile;
  int repeat; // 0 unless given
  const char *labels_path;

  const char *output_path;
  nf_convert_options conversion;
  bool json;
} Command;

// Exits on wrong usage, and after --help or --version.
void command_parse(Command *command, int count, char **arguments);

void convert(const Command *command);
void run(const Command *command);
void info(const Command *command);
void bench(const Command *command);
