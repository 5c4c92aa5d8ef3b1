// The image files that go with a prompt.
#pragma once

#include "base/buffer.h"
#include "base/file.h"

typedef struct media_file {
    file_map map; // so that the images of prompts which are not run take no memory
    const char *type;
} media_file;

// A zeroed list is empty.
typedef struct media_list {
    media_file *items;
    size_t count;
    size_t capacity;
} media_list;

// A relative path starts from the folder.
bool media_list_add(media_list *list, const char *folder, const char *path, brisk_error *error);
// Whether path, which may be NULL, is one of the files.
bool media_list_has(const media_list *list, const char *path);
void media_list_free(media_list *list);

void media_write_data_url(const media_file *file, buffer *out);
