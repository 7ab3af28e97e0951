#include "jobs/targets/c_source.h"

#include <strings.h>

static bool is_header(const char *path) {
  return strcasecmp(file_extension(path), "h") == 0 || strcasecmp(file_extension(path), "hpp") == 0;
}

bool is_c_source_path(const char *path) {
  const char *extension = file_extension(path);
  return is_header(path) || strcasecmp(extension, "c") == 0 || strcasecmp(extension, "cc") == 0 ||
         strcasecmp(extension, "cpp") == 0;
}

static bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

// Every identifier adds a suffix to it, so none is a keyword.
static const char *stem_of(Arena *arena, const char *path) {
  const char *name = file_name(path);
  int size = (int)(strlen(name) - strlen(file_extension(name)) - 1);
  char *stem = format_text(arena, "%s%.*s", is_letter(*name) ? "" : "model_", size, name);
  for (char *at = stem; *at; at++) {
    if (!is_letter(*at) && !(*at >= '0' && *at <= '9')) *at = '_';
  }
  return stem;
}

static void append_setup(Buffer *text, const char *stem, const Prediction *prediction) {
  if (prediction->arena_bytes)
    buffer_print(text,
                 "// An estimate for the reference kernels. arena_used_bytes() gives the real need.\n"
                 "enum { %s_arena_size = %lld };\n\n",
                 stem, (long long)prediction->arena_bytes);
  if (!prediction->operators.count) return;
  buffer_print(text, "enum { %s_operator_count = %d };\n\n#ifdef __cplusplus\n", stem, prediction->operators.count);
  buffer_print(text, "// Takes a tflite::MicroMutableOpResolver<%s_operator_count>. Returns whether it succeeded.\n",
               stem);
  buffer_print(text, "template <typename Resolver> bool %s_add_operators(Resolver &resolver) {\n  return ", stem);
  for (int i = 0; i < prediction->operators.count; i++)
    buffer_print(text, "%sresolver.%s() == 0", i ? " &&\n         " : "", prediction->operators.at[i]);
  buffer_print(text, ";\n}\n#endif\n\n");
}

static void write_bytes(Slice bytes, OutputFile *output) {
  enum { IN_A_LINE = 16 };
  static const char digits[] = "0123456789abcdef";
  char line[sizeof "   \n" + IN_A_LINE * sizeof " 0x00,"] = "   ";
  for (size_t done = 0; done < bytes.size;) {
    char *end = line + strlen("   ");
    for (int i = 0; i < IN_A_LINE && done < bytes.size; i++, end += strlen(" 0x00,")) {
      unsigned char byte = (unsigned char)bytes.data[done++];
      memcpy(end, (char[]){' ', '0', 'x', digits[byte >> 4], digits[byte & 15], ','}, strlen(" 0x00,"));
    }
    *end++ = '\n';
    output_write(output, line, (size_t)(end - line));
  }
}

void write_c_source(Arena *arena, Slice bytes, const Prediction *prediction, OutputFile *output) {
  const char *path = output_path(output);
  const char *stem = stem_of(arena, path);
  Buffer text = {.arena = arena};
  buffer_print(&text, "// A model, written by nnferry.\n%s", is_header(path) ? "#pragma once\n" : "");
  buffer_print(&text, "\n#ifndef __cplusplus\n#include <stdalign.h>\n#endif\n\n");
  append_setup(&text, stem, prediction);
  if (!is_header(path))
    buffer_print(&text, "extern const unsigned long %s_size;\nalignas(16) extern const unsigned char %s_data[];\n\n",
                 stem, stem);
  const char *linkage = is_header(path) ? "static " : "";
  buffer_print(&text, "%sconst unsigned long %s_size = %zu;\n", linkage, stem, bytes.size);
  buffer_print(&text, "alignas(16) %sconst unsigned char %s_data[] = {\n", linkage, stem);
  output_write(output, text.data, text.size);
  write_bytes(bytes, output);
  output_write(output, "};\n", strlen("};\n"));
}
