// Where a model's bytes come from: files, or memory.
#include <strings.h>

#include "formats/format.h"
#include "formats/impostors.h"

static const struct {
  const char *entry, *description;
} other_folders[] = {
    {"coremldata.bin", "a compiled Core ML model; give the .mlmodel or .mlpackage that it was compiled from"},
    {"checkpoint", "a TensorFlow checkpoint, which has no signature; export a SavedModel or freeze the graph"},
};

// NULL if the folder is no model.
static const char *find_main_file(Arena *arena, const char *folder) {
  for (int i = 0; format_at(i); i++) {
    if (!format_at(i)->folder_entries) continue;
    const char *path = format_text(arena, "%s/%s", folder, format_at(i)->folder_entries[0]);
    if (path_exists(path)) return path;
  }
  return NULL;
}

static bool is_known_file(Slice bytes) {
  for (int i = 0; format_at(i); i++) {
    if (format_at(i)->probe(bytes)) return true;
  }
  return false;
}

// The model that has the path among its parts, or NULL. Most paths are ruled out by their spelling alone.
static const char *enclosing_model(Arena *arena, const char *path) {
  for (int i = 0; format_at(i); i++) {
    const char *const *entries = format_at(i)->folder_entries;
    for (int entry = 1; entries && entries[entry]; entry++) {
      const char *part = strstr(path, entries[entry]);
      if (!part || (part > path && part[-1] != '/')) continue;
      const char *folder = part > path ? slice_to_text(arena, (Slice){path, (size_t)(part - 1 - path)}) : ".";
      if (path_exists(format_text(arena, "%s/%s", folder, entries[0]))) return folder;
    }
  }
  return NULL;
}

static bool is_named_like_model(const char *path) {
  for (int i = 0; format_at(i); i++) {
    bool is_binary = format_at(i)->read && !format_at(i)->form;
    if (is_binary && strcasecmp(file_extension(path), format_at(i)->extension) == 0) return true;
  }
  return false;
}

static const char *main_file_of(Arena *arena, const char *folder) {
  const char *path = find_main_file(arena, folder);
  if (path) return path;
  for (int i = 0; i < COUNT_OF(other_folders); i++) {
    require(!path_exists(format_text(arena, "%s/%s", folder, other_folders[i].entry)), "'%s' is %s", folder,
            other_folders[i].description);
  }
  Texts entries = list_folder(arena, folder);
  for (int i = entries.count - 1; i >= 0; i--) { // such as the versions that TensorFlow Serving keeps
    require(!find_main_file(arena, entries.at[i]) && !is_named_like_model(entries.at[i]),
            "'%s' is not a model, but has one inside: '%s'", folder, entries.at[i]);
  }
  fail("'%s' is a folder, but neither a SavedModel nor a Core ML package", folder);
}

static SideFiles *no_side_files(Arena *arena) {
  return arena_copy(arena, &(SideFiles){.by_name = {.arena = arena}}, sizeof(SideFiles));
}

Source source_of_bytes(Arena *arena, const char *path, Slice bytes) {
  return (Source){path, bytes, .input_types = {.arena = arena}, .side_files = no_side_files(arena)};
}

Source source_at(Arena *arena, const char *path) {
  path = without_final_slashes(arena, path);
  const char *whole = enclosing_model(arena, path);
  require(!whole || (is_folder(path) ? find_main_file(arena, path) != NULL : is_known_file(file_map(arena, path))),
          "'%s' is only a part of a model; name its folder, '%s'", path, whole);
  if (is_folder(path)) path = main_file_of(arena, path);
  return source_of_bytes(arena, path, file_map(arena, path));
}

Source source_of_output(Arena *arena, OutputFile *file) {
  Source source = source_of_bytes(arena, output_path(file), output_contents(arena, file));
  for (OutputFile *other = output_companion(file); other; other = output_companion(other))
    add_side_file(&source, (SideFile){output_name(other), output_contents(arena, other)});
  source.side_files->are_all = output_companion(file) != NULL;
  return source;
}

Source source_copy(Arena *arena, const Source *source) {
  Source copy = *source;
  copy.side_files = no_side_files(arena);
  copy.side_files->are_all = source->side_files->are_all;
  for (int i = 0; i < source->side_files->list.count; i++) add_side_file(&copy, source->side_files->list.at[i]);
  return copy;
}

void add_side_file(const Source *source, SideFile file) {
  Arena *arena = source->side_files->by_name.arena;
  file.name = format_text(arena, "%s", file.name);
  APPEND(arena, source->side_files->list, file);
  map_put(&source->side_files->by_name, slice_of_text(file.name), arena_copy(arena, &file.bytes, sizeof file.bytes));
}

Slice side_file(const Source *source, const char *name) {
  Arena *arena = source->side_files->by_name.arena;
  const Slice *known = map_get(&source->side_files->by_name, slice_of_text(name));
  if (known) return *known;
  require(!source->side_files->are_all, "the model needs the file '%s', which was not given with it", name);
  Slice bytes = file_map(arena, file_beside(arena, source->path, name));
  require_fetched(name, bytes);
  add_side_file(source, (SideFile){name, bytes});
  return bytes;
}
