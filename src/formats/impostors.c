#include "formats/impostors.h"

#include <ctype.h>
#include <strings.h>

#include "wire/spelling.h"

#define KERAS_ADVICE "export a SavedModel with keras.models.load_model(file).export(folder)"
#define PYTORCH_ADVICE "export the model with torch.onnx.export"
#define LFS_MARK "version https://git-lfs"
#define PICKLE "a Python pickle, such as a PyTorch checkpoint; " PYTORCH_ADVICE
#define UTF16 "text in UTF-16, as Windows PowerShell writes it; save it in UTF-8"
#define WEB_PAGE "an HTML page, not a model; the download probably saved the page that links to it"

enum { LONGEST_SEARCH = 1 << 16 };

typedef struct {
  const char *mark, *description;
  size_t offset;
} Impostor;

static const Impostor by_magic[] = {
    {LFS_MARK, "a Git LFS pointer, not the model itself; fetch that with 'git lfs pull'"},
    {"\x80\x02", PICKLE},
    {"\x80\x03", PICKLE},
    {"\x80\x04", PICKLE},
    {"\x80\x05", PICKLE},
    {"\x89HDF", "an HDF5 file, such as a Keras .h5; " KERAS_ADVICE},
    {"GGUF", "a GGUF file, which has weights but no graph"},
    {"ORTM", "in onnxruntime's own format; give the ONNX file that it was made from", 4},
    {"ET12", "an ExecuTorch program; " PYTORCH_ADVICE, 4},
    {"\x1f\x8b", "compressed with gzip; unpack it first"},
    {"BZh", "compressed with bzip2; unpack it first"},
    {"\3757zXZ", "compressed with xz; unpack it first"},
    {"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it first"},
    {"7z\xbc\xaf", "a 7-Zip archive; unpack it first"},
    {"ustar", "a tar archive; unpack it first", 257},
    {"\x93NUMPY", "a NumPy array, not a model"},
    {"\x89PNG", "a PNG picture, not a model"},
    {"\xff\xd8\xff", "a JPEG picture, not a model"},
    {"\xff\xfe", UTF16},
    {"\xfe\xff", UTF16},
};

// By a name in the directory, which is at the end.
static const Impostor by_member[] = {
    {"Manifest.json", "a zipped Core ML package; unpack it first"},
    {"saved_model.pb", "a zipped SavedModel; unpack it first"},
    {"data.pkl", "a PyTorch checkpoint or TorchScript file; " PYTORCH_ADVICE},
    {"model.weights.h5", "a Keras model; " KERAS_ADVICE},
    {".npyPK", "a NumPy .npz file, not a model"},
};

static const Impostor by_opening[] = {
    {"<!doctype", WEB_PAGE},
    {"<html", WEB_PAGE},
    {"<head", WEB_PAGE},
    {"<!--", WEB_PAGE},
    {"<?xml", "XML, such as a server's error or an OpenVINO model, which nnferry does not read"},
};

static bool has_at(Slice bytes, size_t offset, const char *mark) {
  return bytes.size > offset && slice_starts_with((Slice){bytes.data + offset, bytes.size - offset}, mark);
}

static const char *describe_archive(Slice bytes) {
  size_t size = bytes.size < LONGEST_SEARCH ? bytes.size : LONGEST_SEARCH;
  for (int i = 0; i < COUNT_OF(by_member); i++) {
    if (memmem(bytes.data + bytes.size - size, size, by_member[i].mark, strlen(by_member[i].mark)))
      return by_member[i].description;
  }
  return "a zip archive; unpack a zipped model, or for a PyTorch checkpoint " PYTORCH_ADVICE
         ", or for a .keras file " KERAS_ADVICE;
}

static const char *describe_markup(Slice text) {
  text = without_byte_order_mark(text);
  while (text.size && isspace((unsigned char)*text.data)) text = (Slice){text.data + 1, text.size - 1};
  for (int i = 0; i < COUNT_OF(by_opening); i++) {
    size_t size = strlen(by_opening[i].mark);
    if (text.size >= size && strncasecmp(text.data, by_opening[i].mark, size) == 0) return by_opening[i].description;
  }
  return NULL;
}

// The size of a header in eight bytes, and then that header, in JSON.
static bool is_safetensors(Slice bytes) { return has_at(bytes, sizeof(uint64_t), "{\"") && !bytes.data[7]; }

const char *describe_impostor(Slice bytes) {
  static const char zeros[16];
  if (bytes.size == 0) return "empty";
  if (bytes.size >= sizeof zeros && !memcmp(bytes.data, zeros, sizeof zeros))
    return "not a model: it starts with zeros, as raw weights or an unfinished download may";
  if (has_at(bytes, 0, "PK\x03\x04")) return describe_archive(bytes);
  if (is_safetensors(bytes))
    return "a safetensors file, which has weights but no graph; export the model to ONNX first";
  for (int i = 0; i < COUNT_OF(by_magic); i++) {
    if (has_at(bytes, by_magic[i].offset, by_magic[i].mark)) return by_magic[i].description;
  }
  return describe_markup(bytes);
}

void require_fetched(const char *name, Slice bytes) {
  require(!slice_starts_with(bytes, LFS_MARK),
          "'%s' is a Git LFS pointer, not the file itself; fetch that with 'git lfs pull'", name);
}
