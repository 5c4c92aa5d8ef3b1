#include "bench/media.h"

#include <openssl/evp.h>
#include <stdlib.h>

#include "image/image.h"

enum { BASE64_BLOCK = 3 << 10 }; // a multiple of 3, so that only the last block is padded

static bool add_file(media_list *list, const char *path, brisk_error *error) {
    if (!ARRAY_RESERVE(list->items, list->capacity, list->count + 1))
        return error_no_memory(error);
    media_file *added = &list->items[list->count];
    if (!file_map_open(&added->map, path, error))
        return false;
    list->count++;
    added->type = image_media_type(added->map.data, added->map.size, error);
    return added->type || error_prefix(error, "%s", path);
}

bool media_list_add(media_list *list, const char *folder, const char *path, brisk_error *error) {
    if (strstr(path, "://"))
        return error_field(error, "media", "%.200s is a URL; download it, and give its path", path);
    if (*path == '/')
        return add_file(list, path, error);
    char *joined = path_join(folder, path);
    bool added = joined ? add_file(list, joined, error) : error_no_memory(error);
    free(joined);
    return added;
}

bool media_list_has(const media_list *list, const char *path) {
    for (size_t i = 0; path && i < list->count; i++)
        if (file_map_is(&list->items[i].map, path))
            return true;
    return false;
}

void media_list_free(media_list *list) {
    for (size_t i = 0; i < list->count; i++)
        file_map_close(&list->items[i].map);
    free(list->items);
}

void media_write_data_url(const media_file *file, buffer *out) {
    buffer_printf(out, "data:%s;base64,", file->type);
    for (size_t at = 0; at < file->map.size; at += BASE64_BLOCK) {
        unsigned char digits[BASE64_BLOCK / 3 * 4 + 1];
        int size = (int)MIN(file->map.size - at, BASE64_BLOCK);
        buffer_append(out, digits, (size_t)EVP_EncodeBlock(digits, file->map.data + at, size));
    }
}
