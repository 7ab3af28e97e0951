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

typedef struct {
  nf_picture_input *at;
  int count;
} Pictures;

typedef struct Command {
  void (*act)(const struct Command *command);
  Words operands;
  bool json;

  const char *signature, *operator_list;
  Words cut_inputs, cut_outputs;
  Shapes shapes;
  Pictures pictures;
  bool gives_intermediates;
  nf_flag_sources model_flags;

  Words data; // the arguments of --input
  nf_picture_options picture;
  nf_session_options session;
  bool profile;
  int repeat; // 0 unless given

  const char *labels_path, *output_path, *vectors_path, *weights_path, *against_path;
  nf_convert_options conversion;
  Words float_nodes;
  nf_check_options checking;
  nf_summary_options summary;
  nf_dump_options dumping;
  bool dumps_graph;
  nf_diff_options comparing;
  nf_view_options viewing;
  nf_train_options training;
  Words trained_layers;
} Command;

// Exits on wrong usage, and after --help or --version.
void command_parse(Command *command, int count, char **arguments);

// Each exits unless it ends with the status 0.
void convert(const Command *command);
void toco(const Command *command); // its operands are its flags
void run(const Command *command);
void bench(const Command *command);
void info(const Command *command);
void check(const Command *command);
void dump(const Command *command);
void diff(const Command *command);
void view(const Command *command);
void train(const Command *command);
void ops(const Command *command);
void manual(const Command *command);
void completion(const Command *command);
