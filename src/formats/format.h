// A format is a folder with one exported descriptor, and a line in registry.c.
#pragma once

#include "base/map.h"
#include "base/system.h"
#include "ir/model.h"
#include "ops/target.h"

typedef struct {
  const char *name; // relative to the model
  Slice bytes;
} SideFile;

// The files beside a model that have been read, or that are not on disk.
typedef struct {
  Map by_name;
  LIST(SideFile) list;
  bool are_all; // the model is in memory, so no other is looked for
} SideFiles;

typedef struct {
  const char *path; // side files are looked for beside it. Of a folder, this and `bytes` are its main file's
  Slice bytes;
  const char *signature; // the entry point to put first; may be NULL
  bool skips_others;     // no further entry point is needed
  Map input_types;       // by name: what to take in place of the declared type
  Texts input_names;     // that the user asks for, so they are inputs even if the file has values for them
  Texts output_names;    // likewise; a reader that can do so leaves the rest of the file unread
  Map input_shapes;      // by name, or "" for the only input: a Tensor of the user's sizes, -1 where they stay free
  SideFiles *side_files;
  const char *operator_list; // the path of further operator definitions, for a format that takes them; may be NULL
  bool is_called;            // an operator of another model runs it
} Source;

typedef struct TargetProfile TargetProfile;
typedef struct ProfileFamily ProfileFamily;

typedef struct {
  int version; // of the format; 0 for its default
  int form;    // see Format

  Texts *changes;               // gets a line for each thing that the format could not hold as it was
  const TargetProfile *profile; // one of the format's; may be NULL
} WriteOptions;

typedef struct Inspector Inspector;

typedef struct {
  const char *name, *extension;
  const char *other_extensions[3];
  int form;                          // tells apart the encodings of one format, whose descriptors share their functions
  bool needs_distinct_names;         // for the inputs and outputs of an entry point; a format with legal_name() does
  bool has_entry_points;             // can hold more than one
  bool has_palettes;                 // stores a weight that is gathered from a small table as that
  bool lacks_blocks, lacks_nibbles;  // has no weights in blocks; has none of 4 bits outside blocks
  bool has_hybrid_layers;            // that round their float inputs, to multiply by a weight that `stays_packed`
  const char *const *folder_entries; // if a model is a folder: see output_open_folder()

  // For a format that cannot say every interface; either may be NULL. What they change is reported to the user.
  // legal_name() returns `name` itself if that is legal. "_2" after a legal name must be legal too.
  const char *(*legal_name)(Arena *arena, const char *name);
  bool needs_default_shapes;                  // for inputs whose sizes are free
  bool lacks_pictures, lacks_optional_inputs; // see PortNote
  bool has_classifiers;                       // so labels that the user gives become outputs: see add_classification()
  const char *caveat;                         // for the report of a verified conversion from or to it
  // The type of an input or output that holds the same numbers, in as many elements.
  Type (*port_type)(const Type *type);

  // How much the bytes look like this format, from 0 to SURE. Several formats are protobuf without a magic number.
  int (*probe)(Slice bytes);
  void (*read)(Arena *arena, const Source *source, Model *model);

  // What an entry point must be legalised for before write() gets it.
  Target (*target)(Arena *arena, const Entry *entry, const WriteOptions *options);
  void (*write)(Arena *arena, const Model *model, const WriteOptions *options, OutputFile *file);

  // A format that can write its own files back as they are has obstacle() and copy(). They get only models that it has
  // read. obstacle() says why write() cannot take the model, or is NULL. If it can, it writes unknown operators back.
  // A change of form is a copy, unless can_copy(), which may be NULL, says that the target lacks something.
  bool (*can_copy)(Arena *arena, const Model *model);
  const char *(*obstacle)(Arena *arena, const Model *model, const WriteOptions *options);
  void (*copy)(Arena *arena, const Model *model, const WriteOptions *options, OutputFile *file);

  // For a format that describes training; either may be NULL. with_weights() gives the Model.native in which these
  // constants of the model have new numbers, or NULL if it has no place for one. with_training() gives the one that has
  // the model's set-up, or fails with the reason.
  const void *(*with_weights)(Arena *arena, const Model *model, Values old, Values replacements);
  const void *(*with_training)(Arena *arena, const Model *model);

  const Inspector *inspector;    // may be NULL
  const ProfileFamily *profiles; // likewise
} Format;

enum { SURE = 100 };

// NULL after the last.
const Format *format_at(int index);

// Each fails with a message that says what the file is instead, or what the choices are.
const Format *format_of_content(const Source *source);
const Format *format_named(const char *name);
// An extension that several formats have, such as "json", stands for a form of the source's own if there is one.
const Format *format_of_path(const char *path, const Format *source);

// The file at the path, or the main file of the folder there.
Source source_at(Arena *arena, const char *path);
Source source_of_bytes(Arena *arena, const char *path, Slice bytes);
// What has been written, before its commit.
Source source_of_output(Arena *arena, OutputFile *file);
// One that can read more side files without changing the original, which threads may share.
Source source_copy(Arena *arena, const Source *source);
void add_side_file(const Source *source, SideFile file);
// How a reader gets every file but the main one. Fails if the name leads out of the model's folder.
Slice side_file(const Source *source, const char *name);

Model *read_model(Arena *arena, const Source *source);
