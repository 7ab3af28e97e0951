// What the reader, the target and the writer of ML Programs have in common. Their language is called MIL.
#pragma once

#include "formats/coreml/coreml.h"
#include "formats/coreml/profiles.h"
#include "formats/inspector.h"

// ---- counterparts.c

typedef struct {
  const char *name; // NULL where it takes other operators, or the choice depends on the node
  unsigned types;   // of the data that the writer takes; none if the operator has to be decomposed
  bool is_plain;    // it has the operands x and y, or x alone, and nothing else
} MilCounterpart;

extern const MilCounterpart mil_counterparts[OP_COUNT];

typedef struct {
  int code;         // a DataType
  const char *name; // as an operator's parameter gives it
  DType dtype;      // uint8 where the IR has no type of so few bits
  int bits;
  uint32_t blob_code; // 0 if a weight file cannot have it
} MilElement;

// Each fails if there is none.
const MilElement *element_coded(int64_t code);
const MilElement *element_named(const char *name);
const MilElement *element_of(DType dtype);
const MilElement *unsigned_element(int bits);

// Whether a message holds such elements as bytes, rather than as numbers.
bool element_is_in_bytes(const MilElement *element);
size_t element_bytes(const MilElement *element, int64_t count);

// The field of a TensorValue that lists elements of one type, and the field of that message which has them.
typedef struct {
  int holder, values;
  DType dtype;
} MilListing;

// Ends with a row of zeros.
extern const MilListing mil_listings[];
const MilListing *listing_of(DType dtype);

// ---- gates.c

// A recurrent weight whose first axis has its equal parts in another order: part i is the weight's part order.at[i].
// A compressed weight stays compressed.
Value *with_gates_in_order(Builder *builder, Value *weight, Axes order);
// For each of the IR's gates, its place among MIL's.
Axes mil_gate_places(Op op);
#define MIL_PEEPHOLE_PLACES AXES(0, 2, 1)

// ---- blob.c: the weight file

#define WEIGHT_FILE "weights/weight.bin"
#define MODEL_FOLDER "@model_path/"

// The bytes whose record is at the offset.
Slice blob_read(Slice file, uint64_t offset, const MilElement *element, int64_t count);

typedef struct {
  const MilElement *element;
  int64_t count;
  Payload payload;
} BlobEntry;

typedef struct {
  LIST(BlobEntry) entries;
  uint64_t size; // of the entries so far
} Blob;

// Returns the offset of the entry's record.
uint64_t blob_add(Arena *arena, Blob *blob, BlobEntry entry);
void blob_write(Arena *arena, const Blob *blob, OutputFile *file);

// ---- target.c, write_program.c

Target program_target(Arena *arena, const Entry *entry, const WriteOptions *options);
// A Model that holds the legalised entry points as a program. Its weights go to the blob.
// `blockers` gets each node that needs a later version than the profile has; it may be NULL.
Message *write_program(Arena *arena, const Model *model, const WriteOptions *options, Blob *blob, Findings *blockers);

// ---- package.c

// What "@model_path/" stands for, relative to the source. It is empty, or ends with a slash.
const char *coreml_model_folder(Arena *arena, const Source *source);

// ---- inspect.c

void describe_program_node(Arena *arena, const FileNode *node, NodeDetails *details);
void list_program_operators(Arena *arena, OperatorSupports *supports);
