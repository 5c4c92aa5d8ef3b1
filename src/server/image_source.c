// A data URL's media type is ignored: clients often get it wrong, and the bytes tell the format.
#include "server/image_source.h"

#include "models/vision.h"

#include <strings.h>

#define SPACES " \t\r\n"
#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define DATA_SCHEME "data:"

enum { DIGIT_BITS = 6, FOREIGN = 1 << DIGIT_BITS, SPACE, PADDING };

// For the standard alphabet and the one for URLs at once.
static void fill_meanings(uint8_t meanings[256]) {
    static const char digits[] = LETTERS "0123456789+/";
    memset(meanings, FOREIGN, 256);
    for (uint8_t value = 0; digits[value]; value++)
        meanings[(uint8_t)digits[value]] = value;
    for (const char *space = SPACES; *space; space++)
        meanings[(uint8_t)*space] = SPACE;
    meanings['-'] = meanings['+'];
    meanings['_'] = meanings['/'];
    meanings['='] = PADDING;
}

// Padding may be missing, or come in the middle where pieces were encoded one by one.
static bool read_base64(const field *source, const char *text, buffer *out) {
    if (!buffer_reserve(out, strlen(text) / 4 * 3 + 2))
        return error_no_memory(source->error);
    uint8_t meanings[256];
    fill_meanings(meanings);
    uint8_t *next = (uint8_t *)out->data;
    for (uint32_t bits = 0, held = 0; *text; text++) {
        uint8_t meaning = meanings[(uint8_t)*text];
        if (meaning == FOREIGN)
            return field_fail(source,
                              "is not base64 at byte %td; send a data URL, such as "
                              "data:image/png;base64,iVBOR...",
                              text - json_object_get_string(source->value));
        if (meaning == PADDING)
            held = 0;
        if (meaning > FOREIGN)
            continue;
        bits = bits << DIGIT_BITS | meaning;
        held += DIGIT_BITS;
        if (held >= 8) {
            held -= 8;
            *next++ = (uint8_t)(bits >> held);
        }
    }
    out->length = (size_t)(next - (uint8_t *)out->data);
    return true;
}

static bool read_url(const field *source, const char *url, image_fetcher *fetcher, buffer *out) {
    if (image_fetch(fetcher, url, out, source->error))
        return true;
    return source->error->status == BRISK_INVALID_ARGUMENT &&
           field_fail(source, "cannot be fetched: %s", source->error->message);
}

static bool read_bytes(const field *source, const char *text, image_fetcher *fetcher, buffer *out) {
    text += strspn(text, SPACES);
    if (strncasecmp(text, DATA_SCHEME, strlen(DATA_SCHEME)) == 0) {
        const char *comma = strchr(text, ',');
        return comma ? read_base64(source, comma + 1, out)
                     : field_fail(source, "is a data URL with no comma before its data");
    }
    bool has_scheme = text[strspn(text, LETTERS)] == ':';
    return has_scheme ? read_url(source, text, fetcher, out) : read_base64(source, text, out);
}

bool image_source_add(const field *source, image_fetcher *fetcher, brisk_chat *chat) {
    if (!brisk_engine_info(fetcher->call->engine)->projector)
        return field_fail(source, "is an image, but this model takes only text; brisk runs the "
                                  "vision of " VISION_FAMILY_NAMES
                                  ", with the projector beside the model or given by --mmproj");
    const char *text = "";
    buffer file = {0};
    bool added =
        field_require(source) && field_string(*source, &text) &&
        read_bytes(source, text, fetcher, &file) &&
        (brisk_chat_add_image(chat, file.data, file.length, source->error) || field_blame(source));
    buffer_free(&file);
    return added;
}
