// nnferry: open, run and convert neural networks.
//
// The library never prints, exits or aborts. A function that can fail returns NULL or false and, unless `error` is
// NULL, stores there an nf_error for the caller to free. Zero is the default for every field of an options struct, and
// a NULL pointer to one means all defaults. Strings and structs that a handle gives out live as long as the handle.
// Text from a model is passed on as it is: escape it before you show it.
#ifndef NNFERRY_H
#define NNFERRY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define NF_API __attribute__((visibility("default")))
#define NF_VERSION "0.1.0"
#define NF_MAX_RANK 8

// ---- Errors

typedef enum nf_status {
  NF_ERROR_MODEL = 1, // an invalid or unsupported model or input, or a file that failed
  NF_ERROR_USAGE,     // an argument that makes no sense
  NF_ERROR_MISMATCH,  // verification found other numbers
  NF_ERROR_MEMORY,
  NF_ERROR_CANCELLED,
} nf_status;

typedef struct nf_error nf_error;

NF_API nf_status nf_error_status(const nf_error *error);
// May have several lines. A line break in a model's own text is spelled "\n".
NF_API const char *nf_error_message(const nf_error *error);
NF_API void nf_error_free(nf_error *error);

// ---- Tensors

typedef enum nf_dtype {
  NF_UNKNOWN,
  NF_BOOL,
  NF_INT8,
  NF_UINT8,
  NF_INT16,
  NF_UINT16,
  NF_INT32,
  NF_UINT32,
  NF_INT64,
  NF_UINT64,
  NF_FLOAT16,
  NF_BFLOAT16,
  NF_FLOAT32,
  NF_FLOAT64,
  NF_FLOAT8_E4M3FN,
  NF_FLOAT8_E4M3FNUZ,
  NF_FLOAT8_E5M2,
  NF_FLOAT8_E5M2FNUZ,
  NF_FLOAT8_E8M0,
  NF_FLOAT4_E2M1, // this and the next four take the low bits of a byte each
  NF_INT4,
  NF_UINT4,
  NF_INT2,
  NF_UINT2,
  NF_COMPLEX64,
  NF_COMPLEX128,
  NF_STRING, // each element is an nf_string
  NF_TENSOR, // each element is a pointer to an nf_tensor; see nf_container
} nf_dtype;

typedef struct nf_string {
  const char *data; // UTF-8, not terminated
  size_t size;
} nf_string;

// A container is a tensor of rank 1 and type NF_TENSOR. A sequence has any number of elements, an optional none or
// one, and a map two: a vector of its keys and one of its values.
typedef enum nf_container { NF_NO_CONTAINER, NF_SEQUENCE, NF_OPTIONAL, NF_MAP } nf_container;

// As NumPy or ml_dtypes spells it. NULL for a value that is no nf_dtype.
NF_API const char *nf_dtype_name(nf_dtype dtype);
NF_API size_t nf_dtype_size(nf_dtype dtype);

// Elements in row-major order, aligned for their type. The tensor does not own them.
typedef struct nf_tensor {
  const char *name;
  nf_dtype dtype;
  int rank;
  int64_t shape[NF_MAX_RANK];
  const void *data;
} nf_tensor;

// Element number `index`, whatever its type; 0 if it is not one real number.
NF_API double nf_tensor_element(const nf_tensor *tensor, int64_t index);

// ---- Models

typedef struct nf_model nf_model;

// Several for one input are shapes to choose from, the default first. Core ML records those, and ranges.
typedef struct nf_shape {
  const char *name; // of an input; may be NULL if there is only one
  int rank;
  int64_t sizes[NF_MAX_RANK]; // -1 leaves a size as it is
  int64_t up_to[NF_MAX_RANK]; // unless 0, the size stays free, from `sizes` to this; -1 sets no limit
} nf_shape;

typedef enum nf_picture { NF_NO_PICTURE, NF_PICTURE_GRAY, NF_PICTURE_RGB, NF_PICTURE_BGR } nf_picture;

// A float input gets (pixel - mean) / deviation for pixels in 0..255; so does a quantised one if either is set.
typedef struct nf_picture_options {
  float mean[3];
  float deviation[3]; // 0 means 255
} nf_picture_options;

// Makes an input take pixels from 0 to 255 as float32[1,C,H,W], and moves their scaling into the model.
typedef struct nf_picture_input {
  const char *name;           // may be NULL if there is only one input
  nf_picture kind;            // by default grey or RGB, by the number of channels
  nf_picture_options scaling; // in the model's order of channels
} nf_picture_input;

// TOCO's ModelFlags. Each may be NULL. The lists of the last two come after those of the first, and its switches win.
typedef struct nf_flag_sources {
  const char *path;            // of a ModelFlags, in text or binary
  const char *text;            // a ModelFlags itself
  const char *extra_info_path; // of an ArraysExtraInfo, in text or binary
} nf_flag_sources;

typedef struct nf_open_options {
  const char *signature;     // the entry point; by default "serving_default", else the first
  const char *const *inputs; // tensors at which to cut the graph, in place of its own inputs
  int input_count;
  const char *const *outputs; // likewise
  int output_count;
  const nf_shape *shapes; // inputs whose shapes to fix
  int shape_count;
  const nf_picture_input *pictures;
  int picture_count;
  const char *operator_list;   // the path of a TensorFlow OpList, whose definitions add to or replace the built-in ones
  bool gives_intermediates;    // every named tensor is an output, after the model's own
  nf_flag_sources model_flags; // their ranges and checks stay with the model, for nf_convert()
  bool skips_other_signatures; // as naming one does: quicker, for a model that will only be run
} nf_open_options;

// An input, an output, or a state that is kept between calls.
typedef struct nf_port {
  const char *name;
  nf_dtype dtype;
  int rank;                           // -1 if unknown
  int64_t shape[NF_MAX_RANK];         // -1 for a free size
  const char *dim_names[NF_MAX_RANK]; // of free sizes; may be NULL
  float scale;                        // real = scale * (code - zero_point); 0 unless quantised
  int32_t zero_point;
  nf_container container;
  const struct nf_port *element; // of a container; of a map, its values
  nf_dtype key;                  // of a map
  nf_picture picture;            // if it takes or gives pixels from 0 to 255
  bool is_optional;              // an input that has a default value
} nf_port;

typedef struct nf_operator_count {
  const char *name; // as the file's format calls it
  int count;
} nf_operator_count;

// A model's main file, or one that it refers to by this relative name.
typedef struct nf_file {
  const char *name;
  const void *data;
  size_t size;
} nf_file;

typedef struct nf_model_info {
  const char *format;
  const nf_port *inputs, *outputs, *states;
  int input_count, output_count, state_count;
  const nf_operator_count *operators; // in order of first use
  int operator_count;
  const char *const *signatures; // the chosen one first
  int signature_count;
  const char *const *unsupported; // a line for each node that cannot be run or converted
  int unsupported_count;
  const char *const *labels; // of a classifier, where the file has them
  int label_count;
  const nf_file *files; // all that it was read from, as nf_model_open_memory() takes them
  int file_count;
  const nf_port *training_inputs; // what nf_train() needs samples of, if the model says how to train it
  int training_input_count;
} nf_model_info;

// The format comes from the content. The file must not be changed in place while the model is open.
// An open model never changes, so threads may share it.
NF_API nf_model *nf_model_open(const char *path, const nf_open_options *options, nf_error **error);
// The main file comes first, and needs no name. The bytes are not copied: they must outlive the model.
NF_API nf_model *nf_model_open_memory(const nf_file *files, int count, const nf_open_options *options,
                                      nf_error **error);
NF_API const nf_model_info *nf_model_describe(const nf_model *model);
NF_API void nf_model_close(nf_model *model);

// ---- Running

// For one thread at a time. Free it before closing its model.
typedef struct nf_session nf_session;

// Asked now and then while a loop of the model runs. Returning true cancels the call.
typedef bool (*nf_should_stop)(void *context);

typedef struct nf_session_options {
  int threads;     // by default, as many as the process may use
  const char *isa; // "portable", "avx2", "avx512", "neon" and so on; by default the best that the processor has
  nf_should_stop should_stop;
  void *stop_context;
} nf_session_options;

// How many processors this process may use.
NF_API int nf_processor_count(void);

NF_API nf_session *nf_session_new(const nf_model *model, const nf_session_options *options, nf_error **error);
NF_API void nf_session_free(nf_session *session);
NF_API const char *nf_session_isa(const nf_session *session);

// Inputs go by name, or by position where they have none, and must have exactly the model's types.
// Returns the model's outputs in order. They are valid until the session's next call, and while the inputs are.
NF_API const nf_tensor *nf_session_run(nf_session *session, const nf_tensor *inputs, int input_count, nf_error **error);

// Memory of the caller's for one output, aligned for its type.
typedef struct nf_buffer {
  void *data;
  size_t size; // in bytes
} nf_buffer;

// The same, with a buffer for each of the model's outputs, which the returned tensors point to. An output whose buffer
// is NULL stays in the session, as strings and containers must. A buffer must not overlap an input or another buffer.
// One that is too small is an error, which comes after the states have moved on. After a failure, the buffers may hold
// anything.
NF_API const nf_tensor *nf_session_run_into(nf_session *session, const nf_tensor *inputs, int input_count,
                                            const nf_buffer *buffers, nf_error **error);

// One step of a call: a node, and those that were merged into it.
typedef struct nf_step {
  const char *origin, *op, *kernel, *result;
  int64_t runs;      // more than one inside a loop
  double seconds;    // of all its runs, without the steps inside it
  double operations; // multiplications and additions of a convolution or a product; else 0
} nf_step;

// Makes `calls` calls, and returns the steps of the fastest. They are valid until the session's next profile.
NF_API const nf_step *nf_session_profile(nf_session *session, const nf_tensor *inputs, int input_count, int calls,
                                         int *step_count, nf_error **error);

// Gives every state its initial value again.
NF_API void nf_session_reset(nf_session *session);

// ---- Tensors in files

// A set of inputs for one model. Free it before closing the model.
typedef struct nf_data nf_data;

NF_API nf_data *nf_data_new(const nf_model *model, nf_error **error);
NF_API void nf_data_free(nf_data *data);

// Adds the arrays of an .npz by their names, or an .npy, ONNX TensorProto, PNG or JPEG file as the input called `name`,
// which may be NULL if the model has only one. The kind of file comes from its content. A picture is resized to the
// input. Arrays that are named after the model's outputs are passed over.
NF_API bool nf_data_load(nf_data *data, const char *name, const char *path, const nf_picture_options *options,
                         nf_error **error);

// Gives each input that has no tensor yet its default value, or else seeded values that the model accepts.
NF_API bool nf_data_fill(nf_data *data, nf_error **error);

// The tensors so far, valid until the next call that adds any.
NF_API const nf_tensor *nf_data_tensors(const nf_data *data, int *count);

// Writes an .npz keyed by the tensors' names, whole or not at all.
NF_API bool nf_save_npz(const char *path, const nf_tensor *tensors, int count, nf_error **error);

// Writes the inputs and the outputs of a call: as an .npz, or if the path ends with .h, as C arrays.
NF_API bool nf_save_vectors(const char *path, const nf_model *model, const nf_tensor *inputs, int input_count,
                            const nf_tensor *outputs, nf_error **error);

typedef struct nf_picture_report {
  int output;          // the position of the one that was saved
  double black, white; // the numbers that became the pixels 0 and 255
} nf_picture_report;

// Writes the first of a call's outputs that has the shape of a picture as a PNG file. The report may be NULL.
NF_API bool nf_save_picture(const char *path, const nf_model *model, const nf_tensor *outputs,
                            nf_picture_report *report, nf_error **error);

// ---- Targets

typedef struct nf_finding {
  bool is_error;     // else a warning: runtimes let it pass, or only nnferry cannot do it
  const char *place; // such as "node 'conv1' (Conv)"; empty for the file as a whole
  const char *message;
} nf_finding;

// What would become of a model on a runtime or a device. Nothing is run there. nf_result_json() takes one; it is
// freed with the report or the findings that have it.
typedef struct nf_prediction {
  const char *target;
  const nf_finding *findings; // the blockers, which are errors, in the order of computing; then the warnings
  int count, blocker_count;
  int lasting_blocker_count;    // those that a conversion for the target would leave
  bool falls_back;              // the processor runs what is blocked, so a blocker costs only speed
  double share_behind_blockers; // of the multiply-adds, where all that follows a blocker is lost too; else NaN
  const char *oldest_runtime;   // that loads the file, as a target's name; may be NULL
  const char *const *operators; // TFLite Micro: the resolver's methods to call, such as "AddConv2D"
  int operator_count;
  uint64_t arena_bytes; // TFLite Micro: an estimate of the tensor arena; else 0
} nf_prediction;

// ---- Converting

typedef enum nf_layout { NF_LAYOUT_KEEP, NF_LAYOUT_NHWC, NF_LAYOUT_NCHW } nf_layout;

// Told what is being done, and what fraction of the whole job is over. Returning false cancels the job.
typedef bool (*nf_progress)(void *context, const char *stage, double fraction);

// Many samples of a model's inputs, from a path or from arrays.
typedef struct nf_samples {
  const char *path; // an .npz or .npy file with the samples along the first axis, or a folder with a file for each
  const nf_tensor *arrays; // by input name, with the samples along the first axis
  int array_count;
  nf_picture_options scaling; // for a folder of pictures
} nf_samples;

typedef struct nf_range {
  const char *name; // of a tensor
  float low, high;
} nf_range;

typedef struct nf_quantize_options {
  const char *mode; // "fp16", "w8", "w4", "palette1" to "palette8", "dynamic", "int8", "uint8", "int16" or "none"
  nf_samples calibration;
  bool clip_outliers;               // takes the ranges of least squared error, not those of the extremes
  int block_size;                   // of weights; by default 32 for w4, and none for the others; -1 for none
  bool per_tensor;                  // one scale for a weight, not one for each channel
  nf_dtype input_type, output_type; // to give the inputs and outputs; by default they stay as they are
  const char *const *float_nodes;   // names of nodes, or of their results, that stay in float
  int float_node_count;
  const nf_range *ranges; // these win over calibration
  int range_count;
  nf_range default_range;  // for a tensor that has no other
  bool keep_concat_ranges; // converts the parts of a concatenation, in place of giving them all its scale
  bool drops_fake_quant;   // removes the FakeQuant nodes, and so their ranges
} nf_quantize_options;

typedef struct nf_convert_options {
  const char *format; // "onnx", "onnx-text", "onnx-json", "tflite" or "nfir"; by default from the extension
  bool skip_verification;
  const nf_tensor *inputs; // to verify on, in place of seeded ones; inputs left out are seeded
  int input_count;
  int opset;           // of an ONNX file; by default 17, or the lowest above it that the model needs
  nf_layout io_layout; // of the inputs and outputs that are images
  nf_progress progress;
  void *progress_context;
  const char *author, *license, *description; // NULL keeps the model's own
  const char *const *labels;                  // of a classifier's scores
  int label_count;
  nf_quantize_options quantize;
  const char *target; // "litert-gpu", "tflite-micro", "edgetpu", or a version such as "tflite-2.5" or "ios15"
} nf_convert_options;

typedef struct nf_rename {
  const char *from, *to;
} nf_rename;

typedef struct nf_loss {
  const char *name;
  double error; // its root mean square, relative to that of the float values; NaN if it could not be measured
} nf_loss;

typedef struct nf_report {
  const char *format;
  uint64_t bytes;
  bool verified;
  const char *reason;   // why the file is not verified; NULL if it is
  int runs;             // how many calls were compared
  double largest_error; // of a float output, relative to that output's largest magnitude
  double largest_steps; // of a quantised output, in steps of its code
  const nf_rename *renamed;
  int renamed_count;
  const char *const *changes; // to the interface, and what the target could not carry
  int change_count;
  const char *const *approximations;
  int approximation_count;
  uint64_t source_bytes;
  const nf_loss *output_losses; // to quantisation
  int output_loss_count;
  const nf_loss *layer_losses; // the roundings that lose most, each by itself
  int layer_loss_count;
  const char *caveat;              // what "verified" leaves open for these formats, or NULL
  const nf_prediction *prediction; // NULL without a target
} nf_report;

// Writes the model, reads the bytes back, and runs both. After a failure there is no new file, and an old one is as
// it was. `path` may be the model's own.
NF_API nf_report *nf_convert(const nf_model *model, const char *path, const nf_convert_options *options,
                             nf_error **error);
NF_API void nf_report_free(nf_report *report);

// ---- Training

typedef struct nf_epoch {
  int number, count; // from 1 to `count`
  // Means over the samples; NaN where there is none. Only cross-entropy has an accuracy.
  double loss, accuracy, validation_loss, validation_accuracy;
  double seconds;
} nf_epoch;

// Told after each epoch. Returning false cancels the job.
typedef bool (*nf_on_epoch)(void *context, const nf_epoch *epoch);

// What is left at zero comes from the model's own set-up, if it has one.
typedef struct nf_train_options {
  nf_samples data;           // by the names of the training inputs; may be left out with `marks_updatable`
  const char *const *layers; // names of layers or weights, in which * stands for any text; by default all layers
  int layer_count;
  const char *loss;       // "cross-entropy" or "mse"
  const char *prediction; // the output or tensor that the loss looks at, if the model has several outputs
  const char *optimizer;  // "sgd" or "adam", which is the default. It replaces the model's settings and their limits
  int epochs, batch_size;
  double learning_rate, momentum;
  int64_t seed;
  bool keeps_order;     // does not shuffle the samples
  double validation;    // the share of the samples to hold out
  bool resumes;         // leaves out the initialisation of an ONNX algorithm
  bool marks_updatable; // writes this set-up into the file
  int threads;          // by default, as many as the process may use
  const char *format;   // as in nf_convert_options
  nf_progress progress; // while training, the stage has the epoch and its loss so far
  nf_on_epoch on_epoch;
  void *progress_context; // for both
} nf_train_options;

// Trains the model's weights, and writes the result as nf_convert() does. The same seed gives the same weights.
NF_API nf_report *nf_train(const nf_model *model, const char *path, const nf_train_options *options, nf_error **error);

// ---- Results
//
// An nf_summary, nf_findings, nf_difference, nf_operators or nf_labels is a result. It may point into the models that
// it was made from, so free it before closing them.

// The result as the JSON text that the command prints. It lives as long as the result.
NF_API const char *nf_result_json(const void *result, nf_error **error);
NF_API void nf_result_free(void *result);

// Takes the next piece of a text. Returning false cancels the job.
typedef bool (*nf_write)(void *context, const char *data, size_t size);

// Where text goes: to the file at `path`, whole or not at all, or else to write().
typedef struct nf_output {
  const char *path;
  nf_write write;
  void *context;
} nf_output;

// The candidate that `name` is probably a misspelling of; NULL if none is close.
NF_API const char *nf_nearest_name(const char *name, const char *const *candidates, int count);

#define NF_SHORT_TEXT 32

// Writes a count as in "25.6 M", or with the unit "B" as in "25.6 MB". Returns `room`, which has NF_SHORT_TEXT bytes.
NF_API const char *nf_spell_amount(double amount, const char *unit, char *room);

typedef struct nf_labels {
  const char *const *labels;
  int count;
} nf_labels;

// Reads a file with one label a line. Spaces at the end of a line, and empty lines at the end of the file, are dropped.
NF_API nf_labels *nf_read_labels(const char *path, nf_error **error);

// ---- A model in numbers

typedef struct nf_fact {
  const char *name, *value;
} nf_fact;

// The weights that are stored in one type.
typedef struct nf_storage {
  nf_dtype dtype;
  int tensors;
  uint64_t elements, bytes;
} nf_storage;

// A node as the file has it.
typedef struct nf_layer {
  const char *name, *op;
  int depth;          // how many branches, loops and calls it is inside
  const char *result; // the types of its outputs, as in "float32[1,10]"
  uint64_t parameters;
  double multiply_adds;
} nf_layer;

typedef struct nf_summary {
  const nf_model_info *model;
  const nf_fact *facts; // versions, the producer and the like, in the format's words
  int fact_count;
  const nf_fact *figures; // the numbers below, in words
  int figure_count;
  const nf_fact *metadata;
  int metadata_count;
  uint64_t parameters; // the elements of all the constants that the file holds
  const nf_storage *storage;
  int storage_count;
  const char *quantization;     // in a few words; NULL if there is none
  double multiply_adds;         // of one call: a loop counts as one turn, and a branch as its costlier side
  double peak_activation_bytes; // if each node ran by itself, in order
  bool has_free_sizes;          // which those two figures count as 1
  const nf_layer *layers;       // of the chosen entry point
  int layer_count;
} nf_summary;

typedef struct nf_summary_options {
  bool lists_layers;
} nf_summary_options;

// Does not read the weights.
NF_API nf_summary *nf_summarize(const nf_model *model, const nf_summary_options *options, nf_error **error);

// ---- Checking

typedef struct nf_findings {
  const char *format;
  const nf_finding *findings;
  int count, error_count;
  const nf_prediction *target, *fp16; // each is NULL unless it is asked for and the model can be read
} nf_findings;

typedef struct nf_check_options {
  nf_open_options open;
  const char *target;      // as in nf_convert_options. A file in another format is judged as it would be converted
  bool fp16;               // runs the model to find what would overflow in half precision
  const nf_tensor *inputs; // for that; inputs left out are seeded
  int input_count;
} nf_check_options;

// Lists what is wrong with a file. It fails only if the file cannot be opened, or is in no known format.
NF_API nf_findings *nf_check(const char *path, const nf_check_options *options, nf_error **error);
// The same for files as nf_model_open_memory() takes them.
NF_API nf_findings *nf_check_memory(const nf_file *files, int count, const nf_check_options *options, nf_error **error);

// ---- Dumping

typedef struct nf_dump_options {
  bool as_json;
  bool is_whole; // long arrays too
} nf_dump_options;

// The file's own message tree. The file need not make sense as a model.
NF_API bool nf_dump(const char *path, const nf_dump_options *options, const nf_output *output, nf_error **error);
NF_API bool nf_dump_memory(const nf_file *files, int count, const nf_dump_options *options, const nf_output *output,
                           nf_error **error);
// The graph as nnferry has read it, in the IR's text form. In JSON it is the member "ir".
NF_API bool nf_dump_graph(const nf_model *model, const nf_dump_options *options, const nf_output *output,
                          nf_error **error);
// Writes the weights as an .npz, by their names. Quantised ones stay codes.
NF_API bool nf_save_weights(const nf_model *model, const char *path, nf_error **error);

// ---- Comparing

// How far one tensor of the second model is from its twin in the first, both dequantised.
typedef struct nf_deviation {
  const char *name;
  const char *place; // the node of the first model that computes it
  bool agrees;
  double absolute,
      relative; // the largest error, and that over the tensor's largest magnitude; infinite for other shapes
} nf_deviation;

typedef struct nf_change {
  const char *aspect; // "interface", "structure", "weights", "outputs" or "definitions"
  bool decides;       // it is a reason that the two count as different
  const char *message;
} nf_change;

typedef struct nf_difference {
  bool differ;
  const nf_change *changes;
  int change_count;
  int weight_count, equal_weight_count; // of the first model, and those of them that the second has, in any layout
  const char *reason;                   // why the outputs were not compared; NULL if they were
  const nf_deviation *outputs, *layers; // the layers in the order of computing
  int output_count, layer_count;
} nf_difference;

typedef struct nf_diff_options {
  const nf_tensor *inputs; // for the first model; inputs left out are seeded
  int input_count;
  double tolerance;     // relative to a tensor's largest magnitude; by default what verification allows
  bool compares_layers; // every tensor that both models have
} nf_diff_options;

// The models may be of different formats. Two lists of operator definitions are compared for compatibility.
NF_API nf_difference *nf_diff(const nf_model *first, const nf_model *second, const nf_diff_options *options,
                              nf_error **error);

// ---- Viewing

typedef struct nf_view_options {
  bool as_svg;          // a picture, in place of a page
  bool groups_scopes;   // a picture shows each name scope as one box, and a page opens so
  const char *color_by; // the overlay to show: "multiply-adds", "parameters", "time", "error", "problems" or "blockers"
  const nf_model *against; // adds the overlay "error"
  const nf_tensor *inputs; // for "time" and "error"; inputs left out are seeded
  int input_count;
  const char *target; // adds the overlay "blockers"; see nf_check_options
  bool as_dot;        // the graph for Graphviz, in place of a page
} nf_view_options;

// Writes one HTML page that needs nothing else, or one SVG picture.
NF_API bool nf_view(const nf_model *model, const nf_view_options *options, const nf_output *output, nf_error **error);

// ---- Formats and operators

typedef struct nf_format {
  const char *name, *extension; // without a dot; may be empty
  bool is_folder;
} nf_format;

// Returns false past the last one.
NF_API bool nf_format_at(int index, nf_format *format);

typedef struct nf_operator {
  const char *format, *name;
  bool is_read, is_run;
  bool is_written;       // a converted model may have it; else it comes out as other operators
  const char *gap;       // what is missing, and why; may be NULL
  const char *signature; // may be NULL
} nf_operator;

typedef struct nf_operators {
  const nf_operator *operators; // by format, and then by name
  int count;
} nf_operators;

// `name` is that of a format or an operator, in any case, or NULL for all. `operator_list` is as in nf_open_options.
NF_API nf_operators *nf_list_operators(const char *name, const char *operator_list, nf_error **error);

#ifdef __cplusplus
}
#endif

#endif
