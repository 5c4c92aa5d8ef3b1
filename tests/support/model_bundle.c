#include "support/model_bundle.h"

#include <json-c/json.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "fuzz/fuzz.h"

#define LINE_START "\n==> "

// Data begins with a byte that makes a small positive number in every format, and goes on in zeros.
enum { FILLER = 0x3C, FILLED_BYTES = 1 << 14, GGUF_BYTES = 2 << 20, MOST_DATA_BYTES = 1 << 20 };

static const char *const FOLDERS[] = {"adapter", "1_Pooling"};
static const char *const NAMES[] = {
    "adapter",
    "1_Pooling",
    "model.gguf",
    "model-00001-of-00002.gguf",
    "model-00002-of-00002.gguf",
    "mmproj.gguf",
    "model.safetensors",
    "model-00001-of-00002.safetensors",
    "model-00002-of-00002.safetensors",
    "model.safetensors.index.json",
    "config.json",
    "generation_config.json",
    "preprocessor_config.json",
    "processor_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "modules.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "1_Pooling/config.json",
    "adapter/adapter.gguf",
    "adapter/adapter_model.safetensors",
    "adapter/adapter_config.json",
    "quant", // the name of a mix
};

static struct {
    char path[PATH_MAX];
    bool present;
} files[COUNT_OF(NAMES)];

static size_t index_of(const char *name, size_t length) {
    size_t index = 0;
    while (index < COUNT_OF(NAMES) &&
           (strlen(NAMES[index]) != length || memcmp(NAMES[index], name, length) != 0))
        index++;
    return index;
}

const char *bundle_path(const char *name) {
    size_t index = index_of(name, strlen(name));
    FUZZ_REQUIRE(index < COUNT_OF(NAMES));
    return files[index].present ? files[index].path : NULL;
}

static void note_present(size_t index) {
    snprintf(files[index].path, PATH_MAX, "%s/%s", fuzz_folder(), NAMES[index]);
    files[index].present = true;
}

static double bytes_of(json_object *entry) {
    const char *type = json_object_get_string(json_object_object_get(entry, "dtype"));
    double size = !type || strstr(type, "32") ? 4 : strstr(type, "16") ? 2 : 1;
    json_object *shape = json_object_object_get(entry, "shape");
    bool is_list = json_object_is_type(shape, json_type_array);
    for (size_t i = 0; is_list && i < json_object_array_length(shape); i++)
        size *= json_object_get_double(json_object_array_get_idx(shape, i));
    return size >= 0 && size <= MOST_DATA_BYTES ? size : 0;
}

// Returns the size of the data.
static int64_t add_extents(json_object *header) {
    int64_t end = 0;
    json_object_iter entry;
    json_object_object_foreachC(header, entry) {
        if (!json_object_is_type(entry.val, json_type_object) ||
            json_object_object_get(entry.val, "data_offsets"))
            continue;
        json_object *extent = json_object_new_array();
        json_object_array_add(extent, json_object_new_int64(end));
        json_object_array_add(extent, json_object_new_int64(end += (int64_t)bytes_of(entry.val)));
        json_object_object_add(entry.val, "data_offsets", extent);
    }
    return end;
}

// Returns the size of the whole file.
static size_t complete_safetensors(buffer *content) {
    json_object *header = json_tokener_parse(content->data);
    int64_t data_size = json_object_is_type(header, json_type_object) ? add_extents(header) : 0;
    const char *text = json_object_to_json_string_ext(header, JSON_C_TO_STRING_PLAIN);
    uint64_t length = ROUND_UP(strlen(text), sizeof length);
    buffer_truncate(content, 0);
    buffer_append(content, &length, sizeof length);
    buffer_printf(content, "%-*s", (int)length, text);
    json_object_put(header);
    return content->length + (size_t)data_size;
}

static void write_file(size_t index, bool is_header, const char *start, const char *end) {
    for (size_t i = 0; i < COUNT_OF(FOLDERS); i++) {
        if (strncmp(NAMES[index], FOLDERS[i], strlen(FOLDERS[i])) == 0) {
            note_present(i);
            mkdir(files[i].path, 0700);
        }
    }
    buffer content = {0};
    buffer_append(&content, start, (size_t)(end - start));
    FUZZ_REQUIRE(buffer_reserve(&content, FILLED_BYTES));
    content.data[content.length] = '\0';
    size_t size = !is_header                      ? content.length
                  : strstr(NAMES[index], ".gguf") ? GGUF_BYTES
                                                  : complete_safetensors(&content);
    FUZZ_REQUIRE(buffer_reserve(&content, FILLED_BYTES));
    memset(content.data + content.length, FILLER, FILLED_BYTES);
    const char *path =
        fuzz_write(NAMES[index], content.data, MIN(content.length + FILLED_BYTES, size));
    FUZZ_REQUIRE(truncate(path, (off_t)size) == 0);
    note_present(index);
    buffer_free(&content);
}

// Takes what lies between two LINE_STARTs.
static void unpack_file(const char *start, const char *end) {
    const char *name_end = memchr(start, ' ', (size_t)(end - start));
    const char *line_end = memchr(start, '\n', (size_t)(end - start));
    size_t index = name_end ? index_of(start, (size_t)(name_end - start)) : 0;
    if (line_end && index >= COUNT_OF(FOLDERS) && index < COUNT_OF(NAMES))
        write_file(index, line_end[-1] == '+' && !strstr(NAMES[index], ".json"), line_end + 1, end);
}

void bundle_unpack(const uint8_t *data, size_t size) {
    for (size_t i = COUNT_OF(files); i-- > 0; files[i].present = false)
        FUZZ_REQUIRE(!files[i].present || remove(files[i].path) == 0);
    const char *end = (const char *)data + size;
    for (const char *line = memmem(data, size, LINE_START, strlen(LINE_START)); line;) {
        const char *start = line + strlen(LINE_START);
        line = memmem(start, (size_t)(end - start), LINE_START, strlen(LINE_START));
        unpack_file(start, line ? line : end);
    }
}
