// Every call to the operating system but threads: memory, time and files.
#pragma once

#include "base/limits.h"
#include "base/text.h"

// ---- system_resources.c

// NULL on failure, or for more than the machine or the container has left. Release with free().
void *system_allocate(size_t size, size_t alignment);

// Those that this process may run on, or as many as its control groups give it the time of.
int64_t processors_available(void);

typedef enum { PROCESSORS, MEMORY_BYTES } Allowance;

// By a list of the groups as /proc/self/cgroup has it, and the folder that they are mounted in. INT64_MAX for none.
int64_t control_group_limit(Allowance allowance, const char *membership, const char *root);

// Fails if this thread's stack is nearly used up. Every recursion over a file's nesting comes by here.
void require_stack_room(void);

// A cheap wall clock that is good to a few milliseconds, and the time that this thread has run for.
double coarse_seconds(void);
double thread_seconds(void);

// ---- system.c

// The contents stay mapped for the arena's life.
Slice file_map(Arena *arena, const char *path);
Slice descriptor_map(Arena *arena, int descriptor, const char *path);

// The path of a file that the model at `model_path` refers to. Fails if it leads out of the model's folder.
const char *file_beside(Arena *arena, const char *model_path, const char *relative_path);

// The same path, unchecked: it need not lead anywhere.
const char *path_beside(Arena *arena, const char *model_path, const char *relative_path);
bool is_same_file(const char *a, const char *b);
bool is_folder(const char *path);
// The paths of what is in it, sorted.
Texts list_folder(Arena *arena, const char *path);
bool path_exists(const char *path);
// With every link followed; NULL if the path leads nowhere.
const char *real_path(Arena *arena, const char *path);
const char *folder_of(Arena *arena, const char *path);
const char *without_final_slashes(Arena *arena, const char *path);

// What follows the last slash.
const char *file_name(const char *path);
// What follows the last dot of the file's name; empty if there is no dot.
const char *file_extension(const char *path);

// ---- system_output.c

// A file that appears whole or not at all: it has no name until committed.
typedef struct OutputFile OutputFile;

OutputFile *output_open(Arena *arena, const char *path);
// A second file, which is committed with `main`, just before it.
OutputFile *output_open_companion(Arena *arena, OutputFile *main, const char *path);
// A folder that appears whole or not at all. `entries` lists what such a folder may have at its top, and ends with
// NULL. The first is its main file, which is returned. A folder that lacks that, or has anything else, is never
// replaced.
OutputFile *output_open_folder(Arena *arena, const char *path, const char *const *entries);
// A further file in the folder of `main`, with the folders that lead to it. The path must not come from a model
// unchecked.
OutputFile *output_open_member(Arena *arena, OutputFile *main, const char *relative_path);
// The next of the files that are committed with this one; NULL after the last.
OutputFile *output_companion(const OutputFile *file);
const char *output_path(const OutputFile *file);
// Relative to the main file, as the model would refer to it.
const char *output_name(const OutputFile *file);
void output_write(OutputFile *file, const void *data, size_t size);

// Ends the writing, its companions' too. A full disk shows here at the latest.
void output_finish(OutputFile *file);
// The finished bytes, mapped for the arena's life.
Slice output_contents(Arena *arena, OutputFile *file);
// Without its companions.
size_t output_size(const OutputFile *file);
void output_commit(OutputFile *file);
