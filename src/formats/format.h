// A format is a folder with one exported descriptor, and a line in registry.c.
#pragma once

#include "base/map.h"
#include "base/system.h"
#include "ir/model.h"
#include "ops/target.h"

typedef struct {
  const char *path; // side files are looked for beside it
  Slice bytes;
  const char *signature; // the entry point to put first; may be NULL
  Map input_types;       // by name: what to take in place of the declared type
  Texts input_names;     // that the user asks for, so they are inputs even if the file has values for them
  Map side_files;        // from a name to a Slice: those that are not yet in their place
} Source;

typedef struct {
  int version; // of the format; 0 for its default
  int form;    // see Format

  Texts *changes; // gets a line for each thing that the format could not hold as it was
} WriteOptions;

typedef struct {
  const char *name, *extension;
  const char *other_extensions[3];
  int form;                  // tells apart the encodings of one format, whose descriptors share their functions
  bool needs_distinct_names; // for the inputs and outputs of its one entry point
  bool has_entry_points;     // can hold more than one

  // How much the bytes look like this format, from 0 to SURE. Several formats are protobuf without a magic number.
  int (*probe)(Slice bytes);
  void (*read)(Arena *arena, const Source *source, Model *model);

  // What an entry point must be legalised for before write() gets it.
  Target (*target)(Arena *arena, const Entry *entry, const WriteOptions *options);
  void (*write)(Arena *arena, const Model *model, const WriteOptions *options, OutputFile *file);

  // A format that can write its own files back as they are has both of these. They get only models that it has read.
  // obstacle() says why write() cannot take the model, or is NULL. If it can, it writes unknown operators back.
  const char *(*obstacle)(Arena *arena, const Model *model, const WriteOptions *options);
  void (*copy)(Arena *arena, const Model *model, const WriteOptions *options, OutputFile *file);
} Format;

enum { SURE = 100 };

// Each fails with a message that says what the file is instead, or what the choices are.
const Format *format_of_content(const Source *source);
const Format *format_named(const char *name);
const Format *format_of_path(const char *path);

Model *read_model(Arena *arena, const Source *source);
