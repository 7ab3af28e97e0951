#include "grammar.h"

#include <limits.h>
#include <string.h>

#include "terminal.h"

const char summary_of_nnferry[] = "open, check, view, run and convert neural networks";
const char exit_statuses[] =
    "0 done; 1 an invalid or unsupported model, or a file failed; 2 wrong usage; 3 the numbers differ.";

enum {
  CONVERT = 1 << 0,
  RUN = 1 << 1,
  BENCH = 1 << 2,
  INFO = 1 << 3,
  CHECK = 1 << 4,
  DUMP = 1 << 5,
  DIFF = 1 << 6,
  VIEW = 1 << 7,
  OPS = 1 << 8,
  MANUAL = 1 << 9,
  COMPLETION = 1 << 10,
  TOCO = 1 << 11,
  TRAIN = 1 << 12,
  WITH_DATA = CONVERT | RUN | BENCH | CHECK | DIFF | VIEW,
  WITH_MODEL = WITH_DATA | INFO | DUMP | TRAIN,
};

// clang-format off
const Verb verbs[] = {
    {"convert", CONVERT, convert, 2, INT_MAX, "IN... OUT", "Write a model in another format, and verify it by running both",
     {"model.onnx model.tflite",
      "model.onnx model.h --target tflite-micro --io-layout nhwc --quantize int8 --calibration samples.npz",
      "model.onnx model.mlpackage --picture rgb --mean 127.5 --std 127.5 --labels labels.txt",
      "models/*.onnx converted --to tflite"}},
    {"run", RUN, run, 1, 1, "MODEL", "Run a model, and summarise or save its outputs",
     {"model.tflite --input cat.jpg --labels labels.txt",
      "model.onnx --input ids=ids.npy --input mask=mask.npy --output out.npz",
      "upscaler.onnx --input small.png --output large.png",
      "model.tflite --vectors vectors.h"}},
    {"bench", BENCH, bench, 1, 1, "MODEL", "Time a model",
     {"model.onnx --threads 1 --profile"}},
    {"info", INFO, info, 1, 1, "MODEL", "Describe a model: its interface, operators, weights and costs",
     {"model.onnx", "model.tflite --nodes"}},
    {"check", CHECK, check, 1, 1, "FILE", "List all that is wrong with a file",
     {"model.onnx", "model.tflite --target litert-gpu --fp16", "saved_model --ops older_tensorflow.pbtxt"}},
    {"dump", DUMP, dump, 1, 1, "FILE", "Print a file's own structure, or save its weights",
     {"model.tflite", "model.onnx --ir", "model.onnx --weights weights.npz"}},
    {"diff", DIFF, diff, 2, 2, "A B", "Compare two models, of any formats",
     {"model.onnx model.tflite", "float.onnx int8.tflite --layers --input cat.jpg --tolerance 0.05"}},
    {"view", VIEW, view, 1, 1, "MODEL", "Draw a model's graph as a page or a picture",
     {"model.onnx", "model.onnx -o figure.svg --scopes", "model.onnx --color-by time", "float.onnx --against int8.tflite"}},
    {"train", TRAIN, train, 1, 1, "MODEL", "Train a model's weights, or mark it as updatable",
     {"updatable.mlmodel --data samples.npz -o trained.mlmodel",
      "model.tflite --data samples.npz --loss cross-entropy --trainable 'dense*' --validation 0.1 -o tuned.tflite",
      "model.onnx --loss mse --optimizer sgd --updatable -o updatable.mlmodel"}},
    {"ops", OPS, ops, 0, 1, "[NAME]", "List the operators that are read, run and written",
     {"tflite", "Conv2D"}},
    {"toco", TOCO, toco, 1, INT_MAX, "FLAG...", "Convert by a command line of toco, or of TensorFlow 1's tflite_convert",
     {"--input_file=frozen.pb --output_file=model.tflite --input_arrays=input --output_arrays=scores"}},
    {"manual", MANUAL, manual, 0, 0, "", "Print the manual page",
     {"| man -l -"}},
    {"completion", COMPLETION, completion, 1, 1, "bash|zsh|fish", "Print a script with which a shell completes commands",
     {"bash > ~/.local/share/bash-completion/completions/nnferry"}},
    {0}};

#define FIELD(name) offsetof(Command, name)
#define PROFILES "litert-gpu, tflite-micro, edgetpu, tflite-2.5, ios15..."
#define QUANTIZE(name) FIELD(conversion.quantize.name)

const Option options[] = {
    {"to", 0, "FORMAT", CONVERT | TRAIN, parse_text, FIELD(conversion.format), "the format to write (default: from OUT)"},
    {"no-verify", 0, NULL, CONVERT, parse_flag, FIELD(conversion.skip_verification), "do not run the two models"},
    {"target", 0, "PROFILE", CONVERT, parse_text, FIELD(conversion.target), "write for " PROFILES},
    {"opset", 0, "N", CONVERT, parse_positive, FIELD(conversion.opset), "of an ONNX file (default: 17, or as needed)"},
    {"io-layout", 0, "keep|nhwc|nchw", CONVERT, parse_layout, FIELD(conversion.io_layout), "of the images that go in and out"},
    {"quantize", 0, "MODE", CONVERT, parse_text, QUANTIZE(mode), "fp16, w8, w4, palette1 to palette8, dynamic, int8, uint8, int16 or none"},
    {"calibration", 0, "DATA", CONVERT, parse_text, QUANTIZE(calibration.path), "an .npz of samples, or a folder of .npy files or pictures"},
    {"ranges", 0, "min-max|least-error", CONVERT, parse_range_rule, QUANTIZE(clip_outliers), "how calibration chooses them"},
    {"input-type", 0, "float32|int8|uint8|int16", CONVERT, parse_dtype, QUANTIZE(input_type), "of a quantised model's inputs (default: as they are)"},
    {"output-type", 0, "float32|int8|uint8|int16", CONVERT, parse_dtype, QUANTIZE(output_type), "of its outputs"},
    {"keep-float", 0, "A,B", CONVERT, parse_names, FIELD(float_nodes), "nodes that are not quantised"},
    {"block-size", 0, "N", CONVERT, parse_block_size, QUANTIZE(block_size), "of quantised weights; 0 for none (default: 32 for w4)"},
    {"per-tensor", 0, NULL, CONVERT, parse_flag, QUANTIZE(per_tensor), "give each weight one scale, not one for each channel"},
    {"picture", 0, "[NAME=]KIND", CONVERT, parse_picture, FIELD(pictures), "make an input take gray, rgb or bgr pixels, and scale them itself"},
    {"author", 0, "TEXT", CONVERT, parse_text, FIELD(conversion.author), "to record in the file"},
    {"license", 0, "TEXT", CONVERT, parse_text, FIELD(conversion.license), "to record in the file"},
    {"description", 0, "TEXT", CONVERT, parse_text, FIELD(conversion.description), "to record in the file"},
    {"labels", 0, "FILE", CONVERT | RUN, parse_text, FIELD(labels_path), "a classifier's labels, one a line"},
    {"output", 'o', "FILE", RUN, parse_text, FIELD(output_path), "save the outputs as an .npz, or a picture among them as a .png"},
    {"intermediates", 0, NULL, RUN, parse_flag, FIELD(gives_intermediates), "make every named tensor an output"},
    {"vectors", 0, "FILE", RUN, parse_text, FIELD(vectors_path), "save the inputs and outputs as an .npz, or as C arrays in an .h"},
    {"repeat", 0, "N", RUN | BENCH, parse_positive, FIELD(repeat), "make N calls, carrying state"},
    {"threads", 0, "N", RUN | BENCH | TRAIN, parse_positive, FIELD(session.threads), "how many to use (default: all processors)"},
    {"isa", 0, "NAME", RUN | BENCH, parse_text, FIELD(session.isa), "portable, avx2, avx512, neon... (default: the best)"},
    {"profile", 0, NULL, BENCH, parse_flag, FIELD(profile), "show the time of each step"},
    {"nodes", 0, NULL, INFO, parse_flag, FIELD(summary.lists_layers), "list every node too"},
    {"target", 0, "PROFILE", CHECK, parse_text, FIELD(conversion.target), "predict what blocks " PROFILES},
    {"fp16", 0, NULL, CHECK, parse_flag, FIELD(checking.fp16), "find what overflows in half precision"},
    {"full", 0, NULL, DUMP, parse_flag, FIELD(dumping.is_whole), "print long arrays whole"},
    {"ir", 0, NULL, DUMP, parse_flag, FIELD(dumps_graph), "print the graph as nnferry has read it"},
    {"weights", 0, "FILE", DUMP, parse_text, FIELD(weights_path), "save the weights as an .npz"},
    {"output", 'o', "FILE", DUMP, parse_text, FIELD(output_path), "write to a file (default: standard output)"},
    {"layers", 0, NULL, DIFF, parse_flag, FIELD(comparing.compares_layers), "find the first tensor that diverges"},
    {"tolerance", 0, "X", DIFF, parse_positive_real, FIELD(comparing.tolerance), "the error to allow, as a share of a tensor's largest magnitude"},
    {"output", 'o', "FILE", VIEW, parse_text, FIELD(output_path), "an .html page, an .svg picture or a .dot graph (default: MODEL.html, here)"},
    {"scopes", 0, NULL, VIEW, parse_flag, FIELD(viewing.groups_scopes), "show each name scope as one box"},
    {"color-by", 0, "OVERLAY", VIEW, parse_text, FIELD(viewing.color_by), "multiply-adds, parameters, time, error, problems or blockers"},
    {"target", 0, "PROFILE", VIEW, parse_text, FIELD(conversion.target), "colour what blocks " PROFILES},
    {"against", 0, "MODEL", VIEW, parse_text, FIELD(against_path), "colour by the error of this second model"},
    {"data", 0, "DATA", TRAIN, parse_text, FIELD(training.data.path), "an .npz with the samples of each training input"},
    {"output", 'o', "FILE", TRAIN, parse_text, FIELD(output_path), "the model to write"},
    {"epochs", 0, "N", TRAIN, parse_positive, FIELD(training.epochs), "(default: the model's, or 10)"},
    {"batch-size", 0, "N", TRAIN, parse_positive, FIELD(training.batch_size), "(default: the model's, or 32)"},
    {"learning-rate", 0, "X", TRAIN, parse_positive_real, FIELD(training.learning_rate), "(default: the model's, or 0.001 for adam and 0.01 for sgd)"},
    {"momentum", 0, "X", TRAIN, parse_positive_real, FIELD(training.momentum), "of sgd (default: the model's, or none)"},
    {"seed", 0, "N", TRAIN, parse_seed, FIELD(training.seed), "of the shuffling (default: the model's, or 0)"},
    {"no-shuffle", 0, NULL, TRAIN, parse_flag, FIELD(training.keeps_order), "take the samples in their order"},
    {"validation", 0, "SHARE", TRAIN, parse_positive_real, FIELD(training.validation), "of the samples, to hold out and measure"},
    {"loss", 0, "cross-entropy|mse", TRAIN, parse_text, FIELD(training.loss), "for a model that does not name one"},
    {"prediction", 0, "NAME", TRAIN, parse_text, FIELD(training.prediction), "the output that the loss looks at"},
    {"optimizer", 0, "sgd|adam", TRAIN, parse_text, FIELD(training.optimizer), "with new settings (default: the model's, or adam)"},
    {"trainable", 0, "A,B", TRAIN, parse_names, FIELD(trained_layers), "layers or weights; * is any text (default: the model's, or all)"},
    {"updatable", 0, NULL, TRAIN, parse_flag, FIELD(training.marks_updatable), "write this set-up into the file; it needs no data"},
    {"resume", 0, NULL, TRAIN, parse_flag, FIELD(training.resumes), "leave out the initialization of an ONNX algorithm"},
    {"input", 0, "DATA", WITH_DATA, parse_word, FIELD(data), "an .npz, or [NAME=]FILE with .npy, .pb, PNG or JPEG"},
    {"mean", 0, "R,G,B", WITH_DATA, parse_means, FIELD(picture.mean), "subtracted from pixels in 0..255 (default: 0)"},
    {"std", 0, "R,G,B", WITH_DATA, parse_deviations, FIELD(picture.deviation), "then divides them (default: 255)"},
    {"shape", 0, "[NAME=]1,3,...", WITH_MODEL, parse_shape, FIELD(shapes), "fix an input's shape; -1 leaves a size, and 64..512 bounds it"},
    {"inputs", 0, "A,B", WITH_MODEL, parse_names, FIELD(cut_inputs), "start the graph at these tensors"},
    {"outputs", 0, "X,Y", WITH_MODEL, parse_names, FIELD(cut_outputs), "end the graph at these tensors"},
    {"signature", 0, "NAME", WITH_MODEL, parse_text, FIELD(signature), "the entry point (default: serving_default)"},
    {"model-flags", 0, "FILE", WITH_MODEL, parse_text, FIELD(model_flags.path), "a ModelFlags of TOCO, in text or binary"},
    {"ops", 0, "FILE", WITH_MODEL | OPS, parse_text, FIELD(operator_list), "a TensorFlow OpList with the operators' definitions"},
    {"json", 0, NULL, WITH_MODEL | OPS, parse_flag, FIELD(json), "print JSON"},
    {0}};
// clang-format on

_Static_assert(COUNT_OF(options) <= MAX_OPTIONS, "the parser has room for every option");

const char *choices_of(const Option *option) {
  static char words[1024];
  if (option->field == FIELD(viewing.color_by)) return "multiply-adds parameters time error problems blockers";
  if (option->value && !strcmp(option->value, "PROFILE"))
    return "litert-gpu tflite-micro edgetpu tflite-2.5 tflite-2.14 ios15 ios16 ios17 ios18";
  if (option->field == FIELD(conversion.format)) {
    nf_format format;
    for (int i = 0, size = 0; nf_format_at(i, &format) && size < (int)sizeof words; i++)
      size += snprintf(words + size, sizeof words - (size_t)size, "%s%s", i ? " " : "", format.name);
    return words;
  }
  if (!option->value || !strchr(option->value, '|')) return NULL;
  snprintf(words, sizeof words, "%s", option->value);
  for (char *bar = words; (bar = strchr(bar, '|'));) *bar = ' ';
  return words;
}

bool takes_path(const Option *option) {
  return option->value &&
         (!strcmp(option->value, "FILE") || !strcmp(option->value, "DATA") || !strcmp(option->value, "MODEL"));
}
